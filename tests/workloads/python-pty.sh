# Pseudo-terminals: a controlling terminal, /dev/tty, window size, terminal modes, Ctrl-C
# needs: python3 stty tty
exec python3 - <<'PY'
import os, pty, signal
pid, terminal = pty.fork()
if pid == 0:
    os.execlp("sh", "sh", "-c", "stty rows 30 cols 90 -echo; tty; stty size; echo ready > /dev/tty; exec cat")
seen = b""
while b"ready" not in seen:
    seen += os.read(terminal, 100)
assert seen.split()[:3] == [b"/dev/pts/0", b"30", b"90"], seen
os.write(terminal, b"\x03")
assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGINT
print("ok")
PY
