# gdb stops at a breakpoint and reads a variable
# needs: gdb gcc grep
# run with: --syscalls debug
set -e
echo 'int twice(int n) { return 2 * n; } int main(void) { return twice(21) != 42; }' > a.c
gcc -g a.c -o a
gdb -q -nx -batch -ex 'break twice' -ex run -ex 'print n * 2' -ex continue ./a > session
grep -q '= 42$' session
grep -q 'exited normally' session
echo ok
