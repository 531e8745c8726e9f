# strace follows children and decodes their arguments
# needs: strace grep
# run with: --syscalls debug
set -e
strace -f -o trace -e trace=write sh -c '/bin/echo traced; true' > /dev/null
grep -q 'write(1, "traced' trace
echo ok
