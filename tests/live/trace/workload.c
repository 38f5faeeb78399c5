/* What the tests of `trace` observe. The first argument chooses the job, and the second is its size.
 * It runs only in a guest, and its sockets talk only to each other, on the guest's loopback. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

static int sink, channel[2];
static char buffer[4096];

/* Its `pos` is the number, so that a probe on vfs_write can tell the calls apart. */
static void numbered_write(long number)
{
	CHECK(pwrite(sink, buffer, 1, number) == 1);
}

static void writes(int count)
{
	for (int size = 1; size <= count; size++)
		CHECK(write(sink, buffer, size) == size);
}

static void flood(int count)
{
	for (int number = 0; number < count; number++)
		numbered_write(number);
}

static void *write_three(void *unused)
{
	CHECK(write(sink, buffer, 3) == 3);
	return unused;
}

/* The process writes 1 byte, its child 2, and its second thread 3. */
static void family(int unused)
{
	pthread_t thread;
	writes(1);
	if (fork() == 0)
		_exit(write(sink, buffer, 2) != 2);
	wait(NULL);
	CHECK(!pthread_create(&thread, NULL, write_three, NULL) && !pthread_join(thread, NULL));
}

/* Waits for a line on stdin first. */
static void later(int unused)
{
	CHECK(read(0, buffer, sizeof buffer) > 0);
	family(0);
}

/* Moves to the other processor for each write. */
static void hop(int count)
{
	for (int number = 0; number < count; number++) {
		cpu_set_t one;
		CPU_ZERO(&one);
		CPU_SET(number % 2, &one);
		CHECK(!sched_setaffinity(0, sizeof one, &one));
		numbered_write(number);
	}
}

static void opens(int unused)
{
	CHECK(open("/proc/version", O_RDONLY) >= 0 && open("/no/such/file", O_RDONLY) < 0);
}

static void control_codes(int unused)
{
	CHECK(!prctl(PR_SET_NAME, "a\033[2J\n\xc2\x9b\xff"));
	CHECK(open("/\033]0;title\a\r\n\x7f\xc2\x9b\xff", O_RDONLY) < 0);
}

static void connect_from(void *from, void *to, socklen_t size)
{
	int family = ((struct sockaddr *)to)->sa_family, on = 1;
	int server = socket(family, SOCK_STREAM, 0), client = socket(family, SOCK_STREAM, 0);
	struct linger reset = { 1, 0 };
	CHECK(!setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on));
	CHECK(!setsockopt(client, SOL_SOCKET, SO_LINGER, &reset, sizeof reset));
	CHECK(!bind(server, to, size) && !listen(server, 1) && !bind(client, from, size) && !connect(client, to, size));
	close(client);
	close(server);
}

static struct sockaddr_in loopback(int host, int port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { htonl(0x7f000000 + host) } };
}

static void tcp(int unused)
{
	struct sockaddr_in from = loopback(2, 40001), to = loopback(3, 8080);
	struct sockaddr_in6 from6 = { AF_INET6, htons(40002), 0, IN6ADDR_LOOPBACK_INIT }, to6 = from6;
	to6.sin6_port = htons(8443);
	connect_from(&from, &to, sizeof to);
	connect_from(&from6, &to6, sizeof to6);
}

/* Nothing listens on this port, so the kernel drops each datagram. */
static void drops(int count)
{
	struct sockaddr_in to = loopback(1, 9);
	int sender = socket(AF_INET, SOCK_DGRAM, 0);
	while (count--)
		CHECK(sendto(sender, buffer, 1, 0, (void *)&to, sizeof to) == 1);
}

/* Whether the thread is asleep, which these do only in `read`. */
static bool is_asleep(pid_t thread)
{
	char path[64], status[256] = "";
	snprintf(path, sizeof path, "/proc/self/task/%d/stat", thread);
	int file = open(path, O_RDONLY);
	CHECK(read(file, status, sizeof status - 1) > 0 || !thread);
	close(file);
	return strstr(status, ") S ");
}

static volatile pid_t readers[8192];

/* Thread N asks for 1000 + N bytes, and gets one. */
static void *blocked_read(void *number)
{
	char into[1000 + 8192];
	readers[(long)number] = syscall(SYS_gettid);
	CHECK(read(channel[0], into, 1000 + (long)number) == 1);
	CHECK(write(sink, into, 1) == 1);
	return NULL;
}

/* Has `count` threads in `read` at once, for at least 300 ms, and then wakes them one by one. */
static void blocked(int count)
{
	static pthread_t threads[8192];
	pthread_attr_t small;
	CHECK(!pipe2(channel, O_DIRECT) && !pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 1 << 16));
	for (long number = 0; number < count; number++)
		CHECK(!pthread_create(&threads[number], &small, blocked_read, (void *)number));
	for (int number = 0; number < count; number++)
		while (!readers[number] || !is_asleep(readers[number]))
			usleep(1000);
	usleep(300000);
	/* With O_DIRECT, each write is a packet, and each read takes one. */
	for (int number = 0; number < count; number++)
		CHECK(write(channel[1], buffer, 1) == 1);
	for (int number = 0; number < count; number++)
		CHECK(!pthread_join(threads[number], NULL));
}

/* Every third call passes an address that cannot be read. The others pass one that holds the number.
 * It pauses now and then, so that a small buffer wraps without overflowing. */
static void faults(int count)
{
	for (long number = 0; number < count; number++) {
		long value = 1000 + number;
		CHECK(pwrite(sink, number % 3 ? &value : (void *)16, 8, number) == 8);
		if (number % 20 == 0)
			usleep(20000);
	}
}

/* No record of the usual size can hold the second text. */
static void long_text(int unused)
{
	static char text[6000];
	for (int size = 10; size < 6000; size += 5000) {
		memset(text, 'x', size);
		CHECK(write(sink, text, size) == size);
	}
}

enum state { IDLE, BUSY = 7 };
struct point { short x, y; };
struct job {
	enum state state;
	bool urgent;
	char grade;
	int delta : 5;
	double load;
	struct point at;
	unsigned int address;
	void (*run)(int);
	const char *name;
	struct job *next;
};

unsigned char short_name[8] = "abc", digest[2] = { 97, 0 };

KEPT int inspect(struct job *job, struct point *at, const char *name)
{
	return job->urgent;
}

static void typed(int unused)
{
	char name[] = "first";
	struct job job = { BUSY, true, 'b', -3, 2.5, { -1, 2 }, htonl(0x0a000001), writes, name, NULL };
	inspect(&job, &job.at, name);
}

KEPT long report(long value)
{
	return value;
}

KEPT long checksum(const int *values, int count)
{
	long sum = 0;
	for (int index = 0; index < count; index++) {
		int doubled = values[index] * 2;
		report(sum); /* traced line */
		sum += doubled + index;
	}
	return sum;
}

static void locals(int unused)
{
	int values[] = { 5, 6, 7 };
	CHECK(checksum(values, 3) == 39);
}

KEPT long factorial(long n)
{
	return n < 2 ? 1 : n * report(factorial(n - 1));
}

static void recursion(int depth)
{
	factorial(depth);
}

static inline __attribute__((always_inline)) long inlined_step(long value)
{
	return report(value) + 1; /* call of report */
}

KEPT long middle(long value)
{
	return inlined_step(value) * 2; /* call of inlined_step */
}

KEPT long outer(long value)
{
	return middle(value) * 3; /* call of middle */
}

static void nested(int value)
{
	CHECK(outer(value) == (value + 1) * 6);
}

int main(int argc, char **argv)
{
#define JOB(name) { #name, name }
	static const struct { const char *name; void (*run)(int); } jobs[] = {
		JOB(writes), JOB(flood), JOB(family), JOB(later), JOB(hop), JOB(opens), JOB(control_codes), JOB(tcp),
		JOB(drops), JOB(blocked), JOB(faults), JOB(long_text), JOB(typed), JOB(locals), JOB(recursion), JOB(nested),
	};
	sink = open("/dev/null", O_WRONLY);
	for (unsigned job = 0; argc > 1 && job < sizeof jobs / sizeof *jobs; job++)
		if (!strcmp(argv[1], jobs[job].name))
			return jobs[job].run(argc > 2 ? atoi(argv[2]) : 0), 0;
	return 2;
}
