//! Confinement on Linux: user, mount and PID namespaces in which every mount is read-only but for
//! the policy's folders.
//!
//! Landlock cannot do this, because it cannot take a folder such as `.git/hooks` back out of an
//! allowed one. bubblewrap can, but a new machine does not have it.
#![allow(unsafe_code, reason = "`unshare`, `mount_setattr` and `close_range` have no safe wrapper")]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{CWD, FlockOperation, Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags};
use rustix::thread::{CapabilitySet, CapabilitySets, UnshareFlags};

use super::policy::{Access, Policy};
use super::stand_in;
use super::stand_in::is_absent_or_stand_in;
use crate::agent::tools::protected::StandIn;
use crate::agent::tools::supervisor::{Launch, Unconfined, fork_under_supervisor};

const HARMLESS_DEVICES: [&CStr; 6] =
    [c"/dev/null", c"/dev/zero", c"/dev/full", c"/dev/random", c"/dev/urandom", c"/dev/tty"];

/// A confinement that is ready to launch. It must outlive the command.
pub(super) struct Sandbox {
    plan: LaunchPlan,
    claims: Vec<File>,
}

/// Everything that the child needs, made before the fork because it cannot allocate after it.
#[derive(Clone)]
struct LaunchPlan {
    mounts: Vec<Mount>,
    stand_ins: Vec<CString>,
    working_folder: CString,
    user_map: String,
    group_map: String,
    has_network: bool,
    replaces_shared_memory: bool,
}

#[derive(Clone)]
struct Mount {
    source: CString,
    target: CString,
    is_writable: bool,
}

impl Sandbox {
    pub const NAME: &str = "Linux namespaces with read-only mounts";

    pub fn prepare(policy: &Policy<'_>) -> io::Result<Self> {
        let identity_map = |id: u32| format!("{id} {id} 1");
        let plan = LaunchPlan {
            mounts: Vec::new(),
            stand_ins: Vec::new(),
            working_folder: c_path(policy.working_folder)?,
            user_map: identity_map(rustix::process::geteuid().as_raw()),
            group_map: identity_map(rustix::process::getegid().as_raw()),
            has_network: policy.has_network,
            replaces_shared_memory: !(policy
                .rules
                .keys()
                .map(PathBuf::as_path)
                .chain([policy.working_folder]))
            .any(|path| path.starts_with("/dev/shm")),
        };
        let mut sandbox = Self { plan, claims: Vec::new() };
        // The source and writability of each target.
        let mut mounts: BTreeMap<&Path, (PathBuf, bool)> = BTreeMap::new();
        for (path, access) in &policy.rules {
            let Access::Protected(kind) = *access else {
                mounts.insert(path, (path.clone(), true));
                continue;
            };
            let is_real = |step: &Path| !is_absent_or_stand_in(step);
            if kind == StandIn::None && !is_real(path) || policy.writable_folder_above(path).is_none() {
                continue;
            }
            for step in policy.folders_leading_to(path).into_iter().chain([path.as_path()]) {
                if !is_real(step) {
                    let kind = if step == path { kind } else { StandIn::Folder };
                    sandbox.claims.push(stand_in::claim(step, kind)?);
                    sandbox.plan.stand_ins.push(c_path(step)?);
                    let source = if kind == StandIn::Folder {
                        policy.scratch.ignored_folder()?
                    } else {
                        step.to_owned()
                    };
                    mounts.insert(step, (source, false));
                    break;
                }
                // A mount point cannot be renamed or removed, even if it is writable.
                let leads_on = step != path && step.is_dir();
                mounts.insert(step, (step.to_owned(), leads_on));
                if !leads_on {
                    break;
                }
            }
        }
        mounts.retain(|target, _| !policy.is_hidden(target));
        for (hidden, shown) in &policy.hidden {
            mounts.insert(hidden, (policy.scratch.cover_for(hidden, shown)?, false));
            for path in shown {
                mounts.entry(path).or_insert_with(|| (path.clone(), false));
            }
        }
        for (target, (source, is_writable)) in mounts {
            sandbox.plan.mounts.push(Mount {
                source: c_path(&source)?,
                target: c_path(target)?,
                is_writable,
            });
        }
        Ok(sandbox)
    }

    pub fn command(&self, program: &Path) -> Command {
        Command::new(program)
    }

    pub fn launch(&self) -> impl Launch + use<> {
        Confined { plan: self.plan.clone(), trees: Vec::with_capacity(self.plan.mounts.len()) }
    }

    /// Turns the number that a failed launch reports back into its step and its cause.
    pub fn explain(error: io::Error) -> io::Error {
        let code = error.raw_os_error().unwrap_or(0);
        let cause = io::Error::from_raw_os_error(code & 0xffff);
        io::Error::other(match code >> 16 {
            step if step == LaunchStep::Namespaces as i32 => format!(
                "this system does not allow user namespaces: {cause}; set the sysctl user.max_user_namespaces \
                 above 0, on Ubuntu allow `userns` for kinflow in an AppArmor profile, and in a container allow `unshare`"
            ),
            step if step == LaunchStep::Mounts as i32 => {
                format!(
                    "read-only mounts failed: {cause}; they need Linux 5.12 and permission to mount in a namespace"
                )
            }
            step if step == LaunchStep::Files as i32 => format!("closing inherited files failed: {cause}"),
            step if step == LaunchStep::Privileges as i32 => format!("dropping privileges failed: {cause}"),
            _ => return error,
        })
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // A fork in another thread may share these files for a moment, so closing is not enough.
        for claim in &self.claims {
            let _ = claim.unlock();
        }
        self.plan.remove_stand_ins();
    }
}

impl LaunchPlan {
    fn remove_stand_ins(&self) {
        for path in &self.stand_ins {
            let _ = stand_in::remove_if_unused(path);
        }
    }
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// Only an error number crosses from the child to kinflow, so the step is put in its upper half.
#[derive(Clone, Copy)]
enum LaunchStep {
    Namespaces = 1,
    Mounts,
    Files,
    Privileges,
}

impl LaunchStep {
    fn failed(self) -> impl Fn(Errno) -> io::Error {
        move |cause| io::Error::from_raw_os_error((self as i32) << 16 | cause.raw_os_error())
    }
}

struct Confined {
    plan: LaunchPlan,
    trees: Vec<OwnedFd>,
}

// SAFETY: the steps make system calls on paths that were prepared before the fork. `trees` has its
// full capacity from the start, so pushing to it does not allocate.
unsafe impl Launch for Confined {
    /// The supervisor shares the stand-ins, so that they are cleared away even if kinflow is killed.
    fn supervisor_started(&self) {
        for path in &self.plan.stand_ins {
            std::mem::forget(stand_in::lock(path, FlockOperation::LockShared));
        }
    }

    fn all_ended(&self) {
        self.plan.remove_stand_ins();
    }

    fn before_exec(&mut self, parent_pipe: RawFd) -> io::Result<()> {
        let is_root = rustix::process::geteuid().is_root();
        self.enter_namespaces(is_root).map_err(LaunchStep::Namespaces.failed())?;
        // Only a child enters the PID namespace. It is process 1 there, so all others end when it does.
        fork_under_supervisor(parent_pipe, &Unconfined)?;
        self.mount_everything(is_root).map_err(LaunchStep::Mounts.failed())?;
        fork_under_supervisor(parent_pipe, &Unconfined)?;
        close_files_on_exec().map_err(LaunchStep::Files.failed())?;
        drop_privileges(is_root).map_err(LaunchStep::Privileges.failed())
    }
}

impl Confined {
    fn enter_namespaces(&self, is_root: bool) -> rustix::io::Result<()> {
        let mut namespaces = UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWIPC;
        namespaces.set(UnshareFlags::NEWNET, !self.plan.has_network);
        // SAFETY: the file table is not among the things unshared, and this process has one thread.
        let unshare = |namespaces| unsafe { rustix::thread::unshare_unsafe(namespaces) };
        // In a user namespace, root could not edit a checkout that another user owns.
        if is_root && unshare(namespaces).is_ok() {
            return Ok(());
        }
        unshare(namespaces | UnshareFlags::NEWUSER)?;
        for (file, text) in [
            (c"/proc/self/setgroups", "deny"),
            (c"/proc/self/uid_map", &self.plan.user_map),
            (c"/proc/self/gid_map", &self.plan.group_map),
        ] {
            rustix::io::write(rustix::fs::open(file, OFlags::WRONLY, Mode::empty())?, text.as_bytes())?;
        }
        Ok(())
    }

    fn mount_everything(&mut self, is_root: bool) -> rustix::io::Result<()> {
        rustix::mount::mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        // Copies that are taken now stay as they are when all else turns read-only.
        for mount in &self.plan.mounts {
            self.trees.push(copy_tree(&mount.source)?);
        }
        let devices = HARMLESS_DEVICES.map(|device| (device, copy_tree(device)));
        // Root owns the disks' device files, and a read-only mount does not stop writes to a device.
        let no_devices = if is_root { libc::MOUNT_ATTR_NODEV } else { 0 };
        let everything = rustix::fs::open(c"/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        restrict(everything.as_fd(), libc::MOUNT_ATTR_RDONLY | no_devices)?;

        for (mount, tree) in self.plan.mounts.iter().zip(self.trees.drain(..)) {
            restrict(
                tree.as_fd(),
                if mount.is_writable { no_devices } else { libc::MOUNT_ATTR_RDONLY | no_devices },
            )?;
            attach_tree(&tree, &mount.target)?;
        }
        for (device, tree) in devices {
            if let Ok(tree) = tree {
                restrict(tree.as_fd(), libc::MOUNT_ATTR_RDONLY)?;
                attach_tree(&tree, device)?;
            }
        }
        self.mount_private_file_systems(is_root);
        // The working folder still refers to the mount that is now covered.
        rustix::process::chdir(self.plan.working_folder.as_c_str())
    }

    /// Where a container forbids one of these, the host's stays in its place, read-only.
    fn mount_private_file_systems(&self, is_root: bool) {
        let mount = |kind: &CStr, target: &CStr, flags, options: &CStr| {
            rustix::mount::mount(kind, target, kind, flags | MountFlags::NOSUID, options).is_ok()
        };
        // Root needs no capability to change the kernel's settings under /proc/sys.
        mount(c"proc", c"/proc", if is_root { MountFlags::RDONLY } else { MountFlags::empty() }, c"");
        if mount(c"devpts", c"/dev/pts", MountFlags::NOEXEC, c"newinstance,ptmxmode=0666") {
            let _ = rustix::mount::mount_bind(c"/dev/pts/ptmx", c"/dev/ptmx");
        }
        if self.plan.replaces_shared_memory {
            mount(c"tmpfs", c"/dev/shm", MountFlags::NODEV, c"");
        }
    }
}

fn copy_tree(path: &CStr) -> rustix::io::Result<OwnedFd> {
    let copy =
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    rustix::mount::open_tree(CWD, path, copy | OpenTreeFlags::AT_SYMLINK_NOFOLLOW)
}

fn attach_tree(tree: &OwnedFd, target: &CStr) -> rustix::io::Result<()> {
    rustix::mount::move_mount(tree, c"", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
}

/// Sets attributes on a mount and on all below it.
fn restrict(tree: BorrowedFd<'_>, attributes: u64) -> rustix::io::Result<()> {
    // `struct mount_attr`: what to set, what to clear, the propagation and a user namespace.
    let request: [u64; 4] = [attributes | libc::MOUNT_ATTR_NOSUID, 0, 0, 0];
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    // SAFETY: the path and the request are valid for the call, and the size is the request's.
    let status = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &request,
            size_of_val(&request),
        )
    };
    result_of(status)
}

/// A file that kinflow itself inherited would lead past the mounts.
fn close_files_on_exec() -> rustix::io::Result<()> {
    // SAFETY: it takes no pointer, and closes nothing before `exec`.
    result_of(unsafe {
        libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC)
    })
}

fn result_of(status: libc::c_long) -> rustix::io::Result<()> {
    if status == 0 {
        Ok(())
    } else {
        Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO))
    }
}

/// Without these the command could undo the mounts. Root keeps its access to files, which does not
/// reach past a read-only mount.
fn drop_privileges(is_root: bool) -> rustix::io::Result<()> {
    let over_files = CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER | CapabilitySet::CHOWN;
    let held = rustix::thread::capabilities(None)?.permitted;
    let kept = if is_root { held & over_files } else { CapabilitySet::empty() };
    // With this set, `exec` never grants more than the process already holds, not even to root.
    rustix::thread::set_no_new_privs(true)?;
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    rustix::thread::set_capabilities(None, sets)
}
