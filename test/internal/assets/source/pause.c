/* The first process of a pod: it holds the namespaces, reaps orphans and ends when asked. */
#include <signal.h>
#include <sys/wait.h>

int main(void) {
	sigset_t wanted;
	sigemptyset(&wanted);
	sigaddset(&wanted, SIGCHLD);
	sigaddset(&wanted, SIGINT);
	sigaddset(&wanted, SIGTERM);
	sigprocmask(SIG_BLOCK, &wanted, 0);
	for (int received; sigwait(&wanted, &received) == 0 && received == SIGCHLD;)
		while (waitpid(-1, 0, WNOHANG) > 0) {
		}
	return 0;
}
