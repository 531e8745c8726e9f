#include "proxy/start.h"

int main(void)
{
    return proxy_main(NULL);
}
