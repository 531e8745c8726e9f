# make -j with a job server, a static library, strip
# needs: make cc ar strip
set -e
for name in a b c; do echo "int $name(void) { return 14; }" > $name.c; done
echo 'int a(void), b(void), c(void); int main(void) { return a() + b() + c() != 42; }' > main.c
# shellcheck disable=SC2016 # make's variables
printf 'all:\n\t$(MAKE) main\nmain: main.o lib.a\nlib.a: a.o b.o c.o\n\tar rcs $@ $^\n' > Makefile
make -s -j3
strip main
./main
make -q main
echo ok
