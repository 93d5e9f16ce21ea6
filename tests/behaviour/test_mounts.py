from ..support.waiting import read_until

# A file system with one file, spoken straight to /dev/fuse.
FUSE = """
import ctypes, os, struct
fd, text = os.open("/dev/fuse", os.O_RDWR), b"from user space"
options = b"fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other" % fd
assert ctypes.CDLL(None).mount(b"mine", b"/mnt", b"fuse", 0, options) == 0
print("mounted", flush=True)
def attributes(node):
    mode = 0o40755 if node == 1 else 0o100644
    return struct.pack("6Q10I", node, len(text), 0, 0, 0, 0, 0, 0, 0, mode, 1, 0, 0, 0, 4096, 0)
while True:
    _, op, unique, node = struct.unpack_from("IIQQ", request := os.read(fd, 1 << 21))
    body = {
        26: lambda: struct.pack("4I2H2I", 7, 31, 0, 0, 0, 0, 4096, 1).ljust(64, b"\\0"),
        1: lambda: struct.pack("4Q2I", 2, 0, 0, 0, 0, 0) + attributes(2),
        3: lambda: bytes(16) + attributes(node),
        14: lambda: struct.pack("Q2I", 0, 1, 0),
        25: bytes,
        34: bytes,
        15: lambda: text[struct.unpack_from("Q", request, 48)[0] :],
    }.get(op)
    if op not in (2, 42):
        reply = body() if body else b""
        os.write(fd, struct.pack("IiQ", 16 + len(reply), 0 if body else -38, unique) + reply)
"""


def test_fuse_works(box):
    read_until(box.start(["python3", "-c", FUSE], user="root"), b"mounted")
    assert box.run("cat /mnt/f", check=True).stdout == "from user space"
    assert box.fork()[0].run("cat /mnt/f", check=True).stdout == "from user space"


def test_roots_mounts_go_on_in_a_fork(box):
    mounts = "mount -t tmpfs x /mnt; echo kept > /mnt/f; mount --bind /mnt /srv"
    box.run(f"set -e; {mounts}", user="root", check=True)
    assert box.fork()[0].files.read("/srv/f") == b"kept\n"
