/* Usage: lookup NAME COUNT
 *
 * Calls getaddrinfo COUNT times, and prints a line for each call: the addresses in
 * the order that a program would try them, or the name of the error. It is built
 * once against glibc and once against musl. */
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

static void lookup(const char *name) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    int err = getaddrinfo(name, NULL, &hints, &found);
    if (err != 0) {
        puts(err == EAI_AGAIN ? "try-again" : "not-found");
        return;
    }
    for (struct addrinfo *a = found; a != NULL; a = a->ai_next) {
        char host[NI_MAXHOST];
        getnameinfo(a->ai_addr, a->ai_addrlen, host, sizeof host, NULL, 0, NI_NUMERICHOST);
        printf("%s%c", host, a->ai_next != NULL ? ' ' : '\n');
    }
    freeaddrinfo(found);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: lookup NAME COUNT\n", stderr);
        return 2;
    }
    for (int left = atoi(argv[2]); left > 0; left--) {
        lookup(argv[1]);
    }
    return 0;
}
