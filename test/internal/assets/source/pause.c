/* The first process of a pod: it holds the namespaces, reaps orphans and ends when asked. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

int main(int argc, char **argv) {
	/* kubeadm tests a cluster with a Job that runs "pause -v" and must end. */
	if (argc > 1 && strcmp(argv[1], "-v") == 0)
		return puts("pause, as built by the lab") < 0;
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
