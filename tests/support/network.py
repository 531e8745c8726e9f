"""A network of the test's own: a namespace for the daemon, one for the servers, a wire between them and no way out."""

import concurrent.futures
import ctypes
import os
import socket
import subprocess

from .host import make_folder, remove_folder

CLONE_NEWNET = 0x40000000
OWN, OWN_IPV6 = "203.0.113.1", "2001:db8::1"
PUBLIC, PUBLIC_IPV6 = "203.0.113.10", "2001:db8::10"
PRIVATE, PRIVATE_IPV6, LINK_LOCAL = "10.0.0.5", "fd00::5", "169.254.7.7"
NAT64, SIX_TO_FOUR = "64:ff9b::a00:5", "2002:a00:5::1"  # PRIVATE, wrapped
SERVER_ADDRESSES = (PUBLIC, PUBLIC_IPV6, PRIVATE, PRIVATE_IPV6, LINK_LOCAL, NAT64, SIX_TO_FOUR)


def _after_libc_call(name, arguments, then):
    """A network namespace belongs to a thread, so the call is made in one that ends afterwards."""

    def work():
        if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) != 0:
            raise OSError(ctypes.get_errno(), name)
        return then()

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


class Namespace:
    def __init__(self):
        self.fd = _after_libc_call("unshare", [CLONE_NEWNET], lambda: os.open("/proc/thread-self/ns/net", os.O_RDONLY))
        self.path = f"/proc/{os.getpid()}/fd/{self.fd}"
        self.prefix = ["nsenter", f"--net={self.path}"]

    def socket(self, family=socket.AF_INET, kind=socket.SOCK_STREAM):
        return _after_libc_call("setns", [self.fd, CLONE_NEWNET], lambda: socket.socket(family, kind))

    def listen(self, port):
        """A TCP socket on every address of this namespace, IPv4 and IPv6."""
        bound = self.socket(socket.AF_INET6)
        bound.bind(("::", port))
        bound.listen(512)
        return bound

    def ip(self, *commands):
        subprocess.run([*self.prefix, "ip", "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True)

    def join(self, addresses, peers):
        self.ip(
            "link set lo up",
            "link set wire up",
            *(f"address add {address} dev wire {'nodad' if ':' in address else ''}" for address in addresses),
            *(f"route add {peer} dev wire" for peer in peers),
        )


class Network:
    """`host` is for the daemon, whose `prefix` also gives it our resolv.conf and hosts; `world` is for servers."""

    def __init__(self):
        self.host, self.world = Namespace(), Namespace()
        self.host.ip(f"link add wire type veth peer name wire netns {self.world.path}")
        self.host.join([OWN, OWN_IPV6], SERVER_ADDRESSES)
        self.world.join(SERVER_ADDRESSES, [OWN, OWN_IPV6])

        self.folder = make_folder()
        self.resolv_conf, self.hosts = self.folder / "resolv.conf", self.folder / "hosts"
        self.resolv_conf.write_text(f"nameserver {PUBLIC}\nsearch corp.test\noptions ndots:5\n")
        self.hosts.write_text("127.0.0.1 localhost\n")
        script = 'mount --bind "$1" /etc/resolv.conf && mount --bind "$2" /etc/hosts && shift 2 && exec "$@"'
        self.prefix = [*self.host.prefix, "unshare", "--mount", "sh", "-c", script, "sh", self.resolv_conf, self.hosts]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.host.fd)
        os.close(self.world.fd)
        remove_folder(self.folder)
