# g++: threads, exceptions, std::random_device
# needs: g++
set -e
g++ -pthread -xc++ - -o a <<'CXX'
#include <random>
#include <thread>
int main() {
    int answer = 0;
    std::thread([&] { try { throw 42; } catch (int n) { answer = n; } }).join();
    std::random_device{}();
    return answer != 42;
}
CXX
./a
echo ok
