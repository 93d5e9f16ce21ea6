"""The microVM engine: QEMU, with a Linux kernel for each guest, in a jail that holds no files."""
