import assert from "node:assert/strict";
import * as fs from "node:fs";
import { test } from "node:test";

import * as cloche from "cloche";
import { Image, Sandbox, Snapshot } from "cloche";

import { scratch, setEnv } from "./support.js";

const { LAYOUT = "", REFERENCE = "", LOGIN = "" } = process.env;

test("a pull uses Docker's login, from its file or a helper", async () => {
  {
    await using box = await Sandbox.create({ image: REFERENCE });
    assert.equal((await box.run(["echo", "hi"])).stdout, "hi\n");
  }
  await assert.rejects(Image.pull(REFERENCE, { logins: {} }), cloche.LoginRefusedError);
  const folder = scratch();
  fs.writeFileSync(`${folder}/config.json`, '\ufeff{"credsStore": "mine"}');
  fs.writeFileSync(`${folder}/docker-credential-mine`, `#!/bin/sh\necho '${LOGIN}'`, {
    mode: 0o755,
  });
  using _ = setEnv({ DOCKER_CONFIG: folder, PATH: `${folder}:${process.env.PATH}` });
  assert.equal((await Image.pull(REFERENCE)).origin, "registry");
  fs.writeFileSync(`${folder}/config.json`, "{");
  await assert.rejects(Image.pull(REFERENCE), cloche.ConfigError);
});

test("a layout is imported once, and built upon", async () => {
  const count = async () => (await Image.list()).length;
  const before = await count();
  for (const _ of [1, 2]) await (await Sandbox.create({ image: LAYOUT })).delete();
  assert.equal(await count(), before + 1);
  await Image.load(LAYOUT, { name: "base" });

  const folder = scratch();
  const files = {
    Dockerfile:
      "FROM base\r\nARG my_Arg\r\nCOPY . /in\r\nRUN --mount=type=secret,id=my_Id echo $my_Arg $(cat /run/secrets/my_Id)\r\n",
    ".dockerignore": "*\n!*.txt\n",
    "kept.txt": "",
    ".env": "",
  };
  for (const [name, text] of Object.entries(files)) fs.writeFileSync(`${folder}/${name}`, text);
  let log = "";
  const given = { args: { my_Arg: "one" }, buildSecrets: { my_Id: "two" } };
  const image = await Image.build("built", { folder, ...given, onLog: (text) => (log += text) });
  assert.match(log, /\[line 4\][^]*\none /);
  await assert.rejects(
    Image.build("bad", { dockerfile: "FROM base\nRUN false" }),
    cloche.BuildError,
  );
  await assert.rejects(Image.build("bad", { folder: scratch() }), cloche.PathNotFoundError);
  {
    await using box = await Sandbox.create({ image });
    assert.equal((await box.run("ls -A /in")).stdout, "kept.txt\n");
    const snapshot = await box.snapshot({ memory: false });
    await snapshot.export(`${folder}/saved`);
    await snapshot.delete();
  }
  await (await Image.get("built")).delete();
  const snapshot = await Snapshot.load(`${folder}/saved`, { name: "back" });
  {
    await using box = await Sandbox.create({ snapshot });
    assert.equal((await box.files.list("/in")).length, 1);
  }
  await snapshot.delete();
  assert((await Image.prune({ all: true })).freedBytes > 0);
});
