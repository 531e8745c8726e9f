# Python's thin wrappers: memfd, sendfile, eventfd, pidfd, timers, affinity, priorities, limits, UDP, TLS set-up
# needs: python3
exec python3 - <<'PY'
import mmap, os, resource, select, shutil, signal, socket, ssl, time
memory = os.memfd_create("m")
os.write(memory, b"data")
assert mmap.mmap(memory, 4)[:] == b"data"
with open("a", "wb") as file:
    assert os.sendfile(file.fileno(), memory, 0, 4) == 4
shutil.copy2("a", "/tmp/b")
assert os.eventfd_read(os.eventfd(3)) == 3
child = os.posix_spawn("/bin/true", ["true"], {})
assert select.select([os.pidfd_open(child)], [], [], 20)[0] and os.wait4(child, 0)[1] == 0
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
signal.setitimer(signal.ITIMER_REAL, 0.01)
assert signal.sigtimedwait([signal.SIGALRM], 20)
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
os.nice(1)
resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > 0 and time.process_time() > 0 and os.getloadavg()
with socket.socket(type=socket.SOCK_DGRAM) as udp:
    udp.bind(("localhost", 0))
    udp.sendto(b"x", udp.getsockname())
    assert udp.recv(1) == b"x"
ssl.create_default_context()
print("ok")
PY
