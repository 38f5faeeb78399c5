/* hold ID COMMAND...: run COMMAND while the event with that ID is open, as it is under `perf record`. */
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct perf_event_attr event = { .type = PERF_TYPE_TRACEPOINT, .size = sizeof event };

	if (argc < 3)
		return 125;
	event.config = atoi(argv[1]);
	if (syscall(SYS_perf_event_open, &event, 0, -1, -1, 0) >= 0)
		execvp(argv[2], argv + 2);
	perror("hold");
	return 125;
}
