// Each flow of control calls a function of its own, a number of times that the tests know.
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static _Thread_local volatile unsigned sink;
static volatile sig_atomic_t alarms;
#define JOB(name) \
  __attribute__((noinline)) void name(unsigned n) { sink += n % 3 ? n : sizeof #name; }
JOB(in_main) JOB(in_thread) JOB(in_fork) JOB(in_exec) JOB(in_handler)

__attribute__((noinline)) static void repeat(void (*job)(unsigned), unsigned times) {
  for (unsigned i = 0; i < times; i++)
    job(i);
}

static void *thread(void *times) {
  repeat(in_thread, (unsigned long)times);
  return 0;
}

static void handler(int signal) {
  repeat(in_handler, 10);
  alarms += signal == SIGALRM;
}

static void *exec_from_thread(void *argv) {
  execv(*(char **)argv, argv);
  return 0;
}

int main(int argc, char **argv) {
  char *again[] = {argv[0], "exec", 0};
  const char *mode = argc > 1 ? argv[1] : "";
  pthread_t threads[3];
  if (!strcmp(mode, "exec")) {
    repeat(in_exec, 400);
    return 0;
  }
  if (!strcmp(mode, "thread-exec")) {
    pthread_create(threads, 0, exec_from_thread, again);
    for (;;)
      pause();
  }
  if (!strcmp(mode, "timer")) {
    signal(SIGALRM, handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, 0);
    while (alarms < 5)
      repeat(in_main, 100);
    signal(SIGALRM, SIG_IGN);
    return 0;
  }

  signal(SIGUSR1, handler);
  for (unsigned long i = 0; i < 3; i++)
    pthread_create(&threads[i], 0, thread, (void *)(100 * (i + 1)));
  for (int i = 0; i < 3; i++)
    pthread_join(threads[i], 0);
  if (!fork()) {
    repeat(in_fork, 700);
    execv(argv[0], again);
    return 1;
  }
  pid_t spawned;
  posix_spawn(&spawned, argv[0], 0, 0, again, 0);
  raise(SIGUSR1);
  raise(SIGUSR1);
  repeat(in_main, 500);
  while (wait(0) > 0) {
  }
  return 0;
}
