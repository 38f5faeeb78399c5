/* The guest's half of kernel-accepts: write each line of stdin to dynamic_events
 * and report the ones that the kernel refuses. Only ever run inside QEMU. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define TRACING "/sys/kernel/tracing/"

/* The kernel's own words for the last refusal. Clears the log for the next one. */
static const char *take_reason(void) {
    static char log[16384];
    int fd = open(TRACING "error_log", O_RDONLY);
    ssize_t n = read(fd, log, sizeof log - 1);
    close(fd);
    close(open(TRACING "error_log", O_WRONLY | O_TRUNC));
    log[n > 0 ? n : 0] = 0;
    char *reason = strstr(log, "error: ");
    return reason ? strtok(reason + strlen("error: "), "\n") : "";
}

int main(void) {
    int events = open(TRACING "dynamic_events", O_WRONLY | O_APPEND);
    if (events < 0) {
        perror(TRACING "dynamic_events");
        return 2;
    }
    int total = 0, accepted = 0;
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t n; (n = getline(&line, &capacity, stdin)) > 0;) {
        if (line[0] == '\n' || line[0] == '#')
            continue;
        total++;
        /* One write per line: the kernel stops a longer write at its first bad line. */
        if (write(events, line, n) == n) {
            accepted++;
            continue;
        }
        const char *error = strerror(errno);
        line[strcspn(line, "\n")] = 0;
        printf("refused\t%s\t%s\t%s\n", error, take_reason(), line);
    }
    printf("accepted %d of %d\n", accepted, total);
    return total == 0 || accepted != total;
}
