/* Makes calls whose values the tests know. Another ROUND gives another build. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

__attribute__((noipa)) long greet(int round, const char *name)
{
	return write(open("/dev/null", O_WRONLY), name, round);
}

int main(void)
{
	umask(0123);
	return greet(ROUND, "a greeting") != ROUND;
}
