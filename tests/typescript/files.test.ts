import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import * as cloche from "cloche";

import { all, scratch } from "./support.js";

const box = await cloche.Sandbox.create();
const { files } = box;
after(() => box.delete());

test("files are written, read, moved and removed", async () => {
  const name = "a b/&?#%+é\udcff.txt";
  const entry = await files.write(name, "\ufeffhi", { mode: 0o755 });
  assert.deepEqual([entry.path, entry.mode, entry.size], [`/home/user/${name}`, 0o755, 5]);
  assert.equal(await files.readText(name), "\ufeffhi");
  await files.mkdir("a b/inner");
  await files.move(name, "a b/z");
  const kinds = (await files.list("a b")).map((each) => `${each.name} ${each.kind}`);
  assert.deepEqual(kinds, ["inner directory", "z file"]);
  await assert.rejects(files.remove("a b"), cloche.FileError);
  await files.remove("a b", { recursive: true });
  await assert.rejects(files.stat("a b"), { code: "path_not_found", status: 404, hint: /path/ });
  await files.write("latin", Uint8Array.of(0xe9));
  await assert.rejects(files.readText("latin"), cloche.FileError);
  assert.equal(await files.readText("latin", { encoding: "latin1" }), "é");
  await files.write("/tmp/owned", "", { user: "root" });
  assert.equal((await box.run("stat -c %U /tmp/owned")).stdout, "root\n");
  await files.write("empty", "");
  assert.deepEqual(await files.read("empty"), new Uint8Array());
});

test("a write takes any source of bytes, and one that fails changes nothing", async () => {
  const data = randomBytes(3 << 20);
  const blob = new Blob([data]);
  for (const source of [data, blob, blob.stream(), [data.subarray(0, 9), "", data.subarray(9)]]) {
    await files.write("big", source);
    assert(data.equals(Buffer.concat(await all(files.stream("big")))));
  }
  async function* failing() {
    yield "half";
    throw new RangeError("mine");
  }
  await assert.rejects(files.write("big", failing()), RangeError);
  await assert.rejects(files.write("big/below", blob), cloche.FileError);
  // @ts-expect-error
  await assert.rejects(files.write("big", { a: 1 }), cloche.InvalidArgumentError);
  assert.equal((await files.stat("big")).size, data.length);
});

test("a long list is paged", async () => {
  await box.run("mkdir many && cd many && touch $(seq 1100)", { check: true });
  assert.equal(new Set((await files.list("many")).map((each) => each.name)).size, 1100);
});

test("a folder goes there and back with its names, modes, times and links", async () => {
  const [from, to] = [scratch(), scratch()];
  const make = `mkdir -p empty deep/$(printf %0200d 0); head -c 1500000 /dev/urandom > deep/big
    echo x > "$(printf 'odd\\377 é\\nname')"; ln -s /$(printf %0150d 0) link; : > none; mkfifo pipe
    chmod 751 none; touch -d @1500000000 none empty`;
  execFileSync("bash", ["-ec", make], { cwd: from });
  await files.upload(from, "tree");
  await box.run("cd tree; ln none twin; cp /bin/true suid; chmod 4755 suid", { check: true });
  await files.download("tree", pathToFileURL(to));
  const statusOf = (name: string) => fs.statSync(`${to}/${name}`);
  assert.deepEqual([statusOf("suid").mode, statusOf("twin").nlink], [0o100755, 2]);
  assert.deepEqual([statusOf("none").mode, statusOf("empty").mtimeMs], [0o100751, 1.5e12]);
  for (const path of [`${to}/suid`, `${to}/twin`, `${from}/pipe`]) fs.rmSync(path);
  execFileSync("diff", ["-r", "--no-dereference", from, to]);

  assert.equal((await files.upload(`${from}/none`, "one")).modified, 1.5e9);
  await files.download("one", `${to}/new/one`);
  assert.deepEqual([statusOf("new/one").mode, statusOf("new/one").mtimeMs], [0o100751, 1.5e12]);
  await assert.rejects(files.download("one", to), cloche.FileError);
  await assert.rejects(files.upload(`${from}/absent`, "x"), cloche.PathNotFoundError);
});

test("a watch sees changes, and closing it ends a loop that waits", async () => {
  await files.mkdir("watched");
  await using watch = await files.watch("watched");
  await files.mkdir("watched/new");
  assert.deepEqual((await watch.next()).value, { kind: "created", path: "/home/user/watched/new" });
  const rest = all(watch);
  await watch.close();
  await rest;
  await assert.rejects(files.watch("absent"), cloche.PathNotFoundError);
});
