/* Runs a command on a new pseudo-terminal, and copies what it shows to stdout. */
#include <pty.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct winsize size = { .ws_row = 24, .ws_col = 100 };
	char shown[4096];
	int terminal, status;
	ssize_t count;

	if (argc < 2)
		return 2;
	if (forkpty(&terminal, 0, 0, &size) == 0) {
		execvp(argv[1], argv + 1);
		return 127;
	}
	while ((count = read(terminal, shown, sizeof shown)) > 0)
		if (write(1, shown, count) != count)
			return 2;
	return wait(&status) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : 2;
}
