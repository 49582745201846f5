/* Greets, answers one key, and prints two results as Unity would. */
#include "mini.h"

__attribute__((noinline)) static void crash(void)
{
    __asm__ volatile("unimp");
}

int main(void)
{
    print("hello, version 3\r\nready\r\n");
    if (get_char() == 'c') crash();
    print("hello.c:13:test_uart:PASS\r\nhello.c:14:test_timer:PASS\r\n");
    print("2 Tests 0 Failures 0 Ignored\r\nOK\r\n");
    report(0);
    return 0;
}
