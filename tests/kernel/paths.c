/* Functions that log their own paths. With -DLOG, each `L` notes its line, and the program prints one line for
 * each call: its id, and the lines that it ran. Without, it makes the same calls and logs nothing, so that the
 * optimiser is free to merge and move the lines. */
#include <pthread.h>
#include <stdio.h>

#define CALLS 400
#ifdef LOG
#define L (trail[id][length[id]++] = __LINE__)
#else
#define L ((void)0)
#endif
#define APART __attribute__((noinline))

volatile int trail[CALLS][200], length[CALLS], was_called[CALLS], sink;

struct request {
	int kind, size, flags;
	const char *text;
};

APART int checksum(int id, int size)
{
	if (L, size % 5 == 0)
		return L, -1;
	return L, size * 3 + was_called[id];
}

static inline __attribute__((always_inline)) int clamp(int id, int size)
{
	if (L, size > 40) {
		L, sink = size;
		return L, 40;
	}
	return L, size;
}

/* Several conditions lead to the same failure. */
APART int job_validate(int id, const struct request *request)
{
	int sum;
	was_called[id] = 1;
	if (L, request->kind == 3)
		goto invalid;
	if (L, request->size < 8)
		goto invalid;
	if (L, request->flags & 4)
		return L, -1;
	L, sink = clamp(id, request->size);
	if (L, request->text[0] == 'x')
		goto invalid;
	L, sum = checksum(id, request->size);
	if (L, sum < 0)
		return L, -1;
	return L, 0;
invalid:
	return L, -22;
}

APART int job_number(int id, const char *text)
{
	int total = 0;
	was_called[id] = 1;
	while (L, *text) {
		if (L, *text == '_') {
			L, text++;
			continue;
		}
		if (L, *text < '0' || *text > '9')
			return L, -22;
		L, total = total * 10 + *text++ - '0';
		if (L, total > 5000)
			break;
	}
	return L, total;
}

APART int job_switch(int id, const struct request *request)
{
	was_called[id] = 1;
	switch (L, request->kind) {
	case 0:
		L, sink = 7;
		break;
	case 1:
		L, sink += request->size;
		/* fall through */
	case 2:
		L, sink ^= request->flags;
		break;
	case 3:
		if (L, request->size > 30)
			return L, -7;
		L, sink = request->text[0];
		break;
	case 4:
		L, sink -= 2;
		break;
	case 5:
		L, sink *= 3;
		break;
	default:
		return L, -22;
	}
	return L, 0;
}

APART int job_recurse(int id, int levels)
{
	int below = 0;
	was_called[id] = 1;
	if (L, levels > 0) {
		L, below = job_recurse(id + 1, levels - 1);
		L, sink = below;
	}
	if (L, below == 2)
		return L, -1;
	return L, below + 1;
}

static void *work(void *first)
{
	static const char *const texts[] = { "12", "1_2q", "x", "", "98765", "4_0_" };
	int id = (long)first;
	unsigned random = id + 1;
	for (int round = 0; round < 16; round++) {
		random = random * 1103515245 + 12345;
		struct request request = { (random >> 8) % 7, (random >> 12) % 60, (random >> 20) % 6, texts[round % 6] };
		job_validate(id++, &request);
		job_number(id++, request.text);
		job_switch(id++, &request);
		job_recurse(id, round % 4);
		id += 4;
	}
	return 0;
}

int main(void)
{
	pthread_t other;
	pthread_create(&other, 0, work, (void *)(CALLS / 2));
	work(0);
	pthread_join(other, 0);
	for (int id = 0; id < CALLS; id++) {
		if (!length[id])
			continue;
		printf("%d", id);
		for (int step = 0; step < length[id]; step++)
			printf(" %d", trail[id][step]);
		printf("\n");
	}
}
