FROM default
RUN pip install --no-cache-dir --root-user-action=ignore \
    numpy==2.5.5 pandas==3.1.2 matplotlib==3.11.2 openpyxl==3.1.5
