#include "agent/signals.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "base/mem.h"

static sigset_t wanted(void)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGUSR1);
	struct sigaction inherited;
	if (sigaction(SIGHUP, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN) // nohup
		sigaddset(&set, SIGHUP);
	return set;
}

void signals_hold(void)
{
	sigset_t set = wanted();
	sigprocmask(SIG_BLOCK, &set, NULL);
	static const int ignored[] = { SIGPIPE, SIGXFSZ, SIGUSR2 };
	for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
		signal(ignored[i], SIG_IGN);
	signal(SIGCHLD, SIG_DFL); // If it were ignored, children would leave no exit status.
}

static void on_signal(void *context, uint32_t events)
{
	(void)events;
	const struct signals *signals = context;
	struct signalfd_siginfo info;
	if (read(signals->watch.fd, &info, sizeof(info)) != sizeof(info))
		return;
	if (info.ssi_signo == SIGUSR1)
		signals->snapshot(signals->context);
	else
		signals->end(signals->context, (int)info.ssi_signo);
}

bool signals_watch(struct signals *signals, struct loop *loop, struct error *err)
{
	sigset_t set = wanted();
	signals->watch = (struct loop_watch){ signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK),
					      on_signal, signals };
	if (signals->watch.fd < 0)
		return error_set(err, errno, "receive signals: %m");
	return loop_watch(loop, &signals->watch, EPOLLIN, err);
}

void signals_unwatch(struct signals *signals, struct loop *loop)
{
	if (signals->watch.fd >= 0)
		loop_unwatch(loop, &signals->watch);
	fd_release(&signals->watch.fd);
}
