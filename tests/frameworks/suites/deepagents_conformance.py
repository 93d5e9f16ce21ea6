"""Every check that LangChain ships for sandbox backends."""

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests

from cloche import Sandbox
from cloche.integrations.deepagents import ClocheSandbox


class TestCloche(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self):
        with Sandbox.create() as box:
            yield ClocheSandbox(box)
