/* Loaded with LD_PRELOAD. Refuses every connection, datagram, listening address and look-up that is not this
 * machine's loopback, and writes a line to $TRAP_LOG for each. Python, GDAL, PROJ, curl and FFmpeg all go through these. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static char log_path[4096];

static int note(const char *call, const char *target) {
    int log = open(log_path, O_WRONLY | O_APPEND | O_CREAT, 0600);
    dprintf(log, "%d %s %s\n", getpid(), call, target);
    close(log);
    errno = ENETUNREACH;
    return 1;
}

__attribute__((constructor)) static void arm(void) {
    snprintf(log_path, sizeof log_path, "%s", getenv("TRAP_LOG"));
    note("armed", program_invocation_short_name);
}

static int is_outside(const char *call, const struct sockaddr *to) {
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (!to || (to->sa_family != AF_INET && to->sa_family != AF_INET6)) return 0;
    REAL(getnameinfo)(to, sizeof(struct sockaddr_in6), host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    int loopback = !strncmp(host, "127.", 4) || !strcmp(host, "::1");
    return (!loopback || !strcmp(port, "53")) && note(call, host); /* a resolver may listen on loopback */
}

static int is_looked_up(const char *call, const char *name) {
    struct in6_addr number;
    if (!name || !strcmp(name, "localhost") || inet_pton(AF_INET, name, &number) || inet_pton(AF_INET6, name, &number)) return 0;
    return note(call, name);
}

int connect(int fd, __CONST_SOCKADDR_ARG to, socklen_t size) {
    return is_outside("connect", to.__sockaddr__) ? -1 : REAL(connect)(fd, to, size);
}

int bind(int fd, __CONST_SOCKADDR_ARG to, socklen_t size) {
    return is_outside("bind", to.__sockaddr__) ? -1 : REAL(bind)(fd, to, size);
}

ssize_t sendto(int fd, const void *data, size_t length, int flags, __CONST_SOCKADDR_ARG to, socklen_t size) {
    return is_outside("sendto", to.__sockaddr__) ? -1 : REAL(sendto)(fd, data, length, flags, to, size);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags) {
    return is_outside("sendmsg", message->msg_name) ? -1 : REAL(sendmsg)(fd, message, flags);
}

int sendmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags) {
    for (unsigned n = 0; n < count; n++)
        if (is_outside("sendmmsg", messages[n].msg_hdr.msg_name)) return -1;
    return REAL(sendmmsg)(fd, messages, count, flags);
}

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
    return is_looked_up("getaddrinfo", name) ? EAI_NONAME : REAL(getaddrinfo)(name, service, hints, found);
}

int getnameinfo(const struct sockaddr *of, socklen_t size, char *host, socklen_t host_size, char *port, socklen_t port_size, int flags) {
    if (host && !(flags & NI_NUMERICHOST) && is_outside("getnameinfo", of)) return EAI_NONAME;
    return REAL(getnameinfo)(of, size, host, host_size, port, port_size, flags);
}

struct hostent *gethostbyname(const char *name) {
    return is_looked_up("gethostbyname", name) ? NULL : REAL(gethostbyname)(name);
}

int gethostbyname_r(const char *name, struct hostent *entry, char *room, size_t size, struct hostent **found, int *error) {
    if (!is_looked_up("gethostbyname", name)) return REAL(gethostbyname_r)(name, entry, room, size, found, error);
    *found = NULL;
    return *error = HOST_NOT_FOUND;
}

int gethostbyaddr_r(const void *of, socklen_t length, int family, struct hostent *entry, char *room, size_t size, struct hostent **found, int *error) {
    char host[INET6_ADDRSTRLEN] = "";
    inet_ntop(family, of, host, sizeof host);
    note("gethostbyaddr", host);
    *found = NULL;
    return *error = HOST_NOT_FOUND;
}
