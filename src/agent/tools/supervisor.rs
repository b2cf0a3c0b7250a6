//! Child processes that leave nothing behind, however they or kinflow end.
//!
//! Between kinflow and the program stands a supervisor: a fork that never calls `exec`. It waits
//! for the program to exit or for a pipe from kinflow to close. Then it kills
//! whatever is left. `PR_SET_PDEATHSIG` alone would reach only the direct child, and a process
//! group misses anything that called `setsid`.
#![allow(unsafe_code, reason = "there is no safe interface to the time between fork and exec")]

use std::io::{self, PipeWriter};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::process::ExitStatus;
use std::ptr::{null, null_mut};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group};
use tokio::process::{Child, Command};

/// A program has half a second to clean up (git removes its lock files) between SIGTERM and SIGKILL.
const GRACE_STEP: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 10_000_000 };
const GRACE_STEPS: usize = 50;

/// A program whose descendants all end when it exits, when this is dropped, or when kinflow dies.
/// It has no controlling terminal. Death by a signal reads as exit code 128 plus its number.
#[derive(Debug)]
pub struct Supervised {
    /// For the pipes and `wait`. End it with [`Self::stop`]: `kill` would hit the supervisor.
    pub child: Child,
    parent_pipe: Option<PipeWriter>,
}

/// Extra steps of a launch.
///
/// # Safety
///
/// The methods run after `fork` in a process that had other threads, so they must not allocate,
/// take a lock or panic.
pub(super) unsafe trait Launch: Send + Sync + 'static {
    /// Runs in the supervisor, which by now has closed every file.
    fn supervisor_started(&self) {}

    /// Runs in the supervisor when every process is gone.
    fn all_ended(&self) {}

    fn before_exec(&mut self, _parent_pipe: RawFd) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct Unconfined;

// SAFETY: the default steps do nothing.
unsafe impl Launch for Unconfined {}

impl Supervised {
    pub fn spawn(command: Command) -> io::Result<Self> {
        Self::launch(command, Unconfined)
    }

    pub(super) fn launch(mut command: Command, launch: impl Launch) -> io::Result<Self> {
        let parent_pipe = attach(command.as_std_mut(), launch)?;
        Ok(Self { child: command.kill_on_drop(false).spawn()?, parent_pipe: Some(parent_pipe) })
    }

    /// Ends the program and its descendants, and waits until they are gone.
    pub async fn stop(&mut self) -> io::Result<ExitStatus> {
        self.parent_pipe = None;
        self.child.wait().await
    }
}

/// Makes `command` start under a supervisor, and returns the pipe whose closing ends it.
pub(super) fn attach(command: &mut std::process::Command, mut launch: impl Launch) -> io::Result<PipeWriter> {
    use std::os::unix::process::CommandExt;
    let (watched, parent_pipe) = io::pipe()?;
    let steps = move || {
        rustix::process::setsid()?;
        fork_under_supervisor(watched.as_raw_fd(), &launch)?;
        launch.before_exec(watched.as_raw_fd())?;
        super::open_files::restore_open_file_limit();
        Ok(())
    };
    // SAFETY: these steps only make system calls, and `Launch` promises the same of its own.
    unsafe { command.pre_exec(steps) };
    Ok(parent_pipe)
}

/// Forks. The child returns, as the leader of a new process group. The parent supervises it and
/// never returns.
pub(super) fn fork_under_supervisor(parent_pipe: RawFd, launch: &impl Launch) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        // Orphans come to the supervisor, so that it can find them.
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    }
    // kinflow's signal handlers must never run here, and an early SIGCHLD must not be lost.
    let everything = signal_set(libc::sigfillset);
    let mut mask_before = signal_set(libc::sigemptyset);
    // SAFETY: both sets are initialised, and this process has one thread.
    let forked = unsafe {
        libc::sigprocmask(libc::SIG_SETMASK, &everything, &mut mask_before);
        libc::fork()
    };
    if forked < 0 {
        return Err(io::Error::last_os_error());
    }
    if let Some(child) = Pid::from_raw(forked) {
        let _ = rustix::process::setpgid(Some(child), Some(child));
        supervise(child, parent_pipe, launch);
    }
    let _ = rustix::process::setpgid(None, None);
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // SAFETY: the set is initialised, and the default action needs no handler.
    unsafe {
        libc::signal(libc::SIGTERM, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_SETMASK, &mask_before, null_mut());
    }
    Ok(())
}

fn supervise(child: Pid, parent_pipe: RawFd, launch: &impl Launch) -> ! {
    #[cfg(target_os = "linux")]
    {
        // This copy of kinflow's memory holds the keys, and `pkill kinflow` must not match it.
        let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
        let _ = rustix::thread::set_name(c"kin-supervisor");
    }
    // SAFETY: nothing in this process uses any other file again.
    unsafe { libc::dup2(parent_pipe, 0) };
    close_files_from(1);
    launch.supervisor_started();

    let mut exit_code = reap(child);
    while exit_code.is_none() && !wait_for_child_or_parent_pipe() {
        exit_code = reap(child);
    }
    if exit_code.is_none() {
        let _ = kill_process_group(child, Signal::TERM);
        for _ in 0..GRACE_STEPS {
            // SAFETY: the duration is a valid constant.
            unsafe { libc::nanosleep(&GRACE_STEP, null_mut()) };
            exit_code = reap(child).or(exit_code);
            // A shell dies at once, while the program that it started is still cleaning up.
            if rustix::process::test_kill_process_group(child).is_err() {
                break;
            }
        }
    }
    let _ = kill_process_group(child, Signal::KILL);
    // The children of a killed process become the supervisor's, so this repeats.
    while kill_children() && rustix::process::wait(WaitOptions::empty()).is_ok() {}

    close_files_from(0);
    launch.all_ended();
    // SAFETY: it ends the process without running any of kinflow's exit handlers.
    unsafe { libc::_exit(exit_code.unwrap_or(128 + libc::SIGKILL)) }
}

/// Collects every child that has ended, and returns the exit code of `program` if it is one.
fn reap(program: Pid) -> Option<i32> {
    let mut exit_code = None;
    while let Ok(Some((ended, status))) = rustix::process::wait(WaitOptions::NOHANG) {
        if ended == program {
            exit_code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
        }
    }
    exit_code
}

/// Returns whether the pipe from kinflow, which is file 0, has closed.
fn wait_for_child_or_parent_pipe() -> bool {
    extern "C" fn interrupt(_: libc::c_int) {}
    let mut all_but_child = signal_set(libc::sigfillset);
    let mut files = MaybeUninit::<libc::fd_set>::zeroed();
    // SAFETY: the handler does nothing, zero is a valid empty `fd_set`, and every pointer is to a local.
    unsafe {
        libc::signal(libc::SIGCHLD, interrupt as *const () as libc::sighandler_t);
        libc::sigdelset(&mut all_but_child, libc::SIGCHLD);
        libc::FD_SET(0, files.as_mut_ptr());
        libc::pselect(1, files.as_mut_ptr(), null_mut(), null_mut(), null(), &all_but_child) >= 0
            || io::Error::last_os_error().kind() != io::ErrorKind::Interrupted
    }
}

/// Returns whether there was a child to kill. Only Linux can list them.
fn kill_children() -> bool {
    use rustix::fs::{Mode, OFlags};
    let mut list = [0; 4096];
    let length = rustix::fs::open(c"/proc/thread-self/children", OFlags::RDONLY, Mode::empty())
        .and_then(|file| rustix::io::read(file, &mut list));
    // Every id ends with a space, so one that the buffer cut off is skipped.
    let ids = list[..length.unwrap_or(0)].split_inclusive(|&byte| byte == b' ');
    let children =
        ids.filter_map(|id| Pid::from_raw(str::from_utf8(id.strip_suffix(b" ")?).ok()?.parse().ok()?));
    // The first process of a PID namespace takes the others with it, and its /proc may not be its own.
    rustix::process::getpid() != Pid::INIT
        && children.filter(|&child| kill_process(child, Signal::KILL).is_ok()).count() > 0
}

fn close_files_from(first: RawFd) {
    // SAFETY: the supervisor never returns to the code that owns these files.
    unsafe {
        #[cfg(target_os = "linux")]
        if libc::syscall(libc::SYS_close_range, first, libc::c_uint::MAX, 0) == 0 {
            return;
        }
        for file in first..libc::getdtablesize().min(65_536) {
            libc::close(file);
        }
    }
}

fn signal_set(initialise: unsafe extern "C" fn(*mut libc::sigset_t) -> libc::c_int) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: all zeroes is a valid set, and `initialise` only writes to it.
    unsafe {
        initialise(set.as_mut_ptr());
        set.assume_init()
    }
}
