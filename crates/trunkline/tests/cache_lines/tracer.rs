//! Finds the cache lines that a worker thread writes, by stepping through its machine code as a debugger would. So it sees
//! every store, whether to an atomic, a mutex or a reference count, and the server needs no help from a special build.
//!
//! Stepping is slow, so the background tasks would meet the worker at every lock, which they seldom do at full speed.
//! Therefore the other threads stand still, except while the worker waits.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, Mnemonic, OpAccess, Register, UsedMemory};
use nix::libc::{SYS_epoll_pwait, SYS_epoll_pwait2, SYS_epoll_wait, SYS_futex, SYS_sendto, user_regs_struct};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, gettid};

const LINE_BYTES: u64 = 64;
const MAX_INSTRUCTION_BYTES: usize = 15;
const CALLERS_KEPT: usize = 12;
/// Ends a trace that has missed the answer, and would otherwise wait for ever.
const PATIENCE: Duration = Duration::from_secs(120);

/// For each line, the code addresses of the first store to it and of that store's callers, innermost first.
pub type Lines = BTreeMap<u64, Vec<u64>>;

struct Instruction {
    mnemonic: Mnemonic,
    /// Those to the stack or to thread-local storage are left out.
    stores: Vec<UsedMemory>,
}

pub struct Tracer {
    process: u32,
    /// The worker threads, in the order in which they were started.
    workers: Vec<Pid>,
    memory: File,
    decoded: HashMap<u64, Instruction>,
}

impl Tracer {
    /// `process` must be a child of ours. Its workers and this thread move to `core`, since each step switches between
    /// them twice, which is quicker on one core than across two.
    pub fn new(process: u32, core: usize) -> Tracer {
        let is_worker = |thread: &Pid| {
            fs::read_to_string(format!("/proc/{process}/task/{thread}/comm")).is_ok_and(|name| name == "worker\n")
        };
        let workers: Vec<_> = threads_of(process).filter(is_worker).collect();
        let mut cores = CpuSet::new();
        cores.set(core).unwrap();
        for &thread in workers.iter().chain([&gettid()]) {
            sched_setaffinity(thread, &cores).unwrap();
        }
        Tracer {
            process,
            workers,
            memory: File::open(format!("/proc/{process}/mem")).unwrap(),
            decoded: HashMap::new(),
        }
    }

    /// Follows `worker` while `client` makes one round trip to it: until it has sent its answer and waits for more.
    pub fn trace(&mut self, worker: usize, client: impl FnOnce() + Send) -> Lines {
        let worker = self.workers[worker];
        thread::scope(|scope| {
            let _stopped = Stopped::new(worker).expect("a process may trace its child");
            let (_tracing, has_ended) = mpsc::channel::<()>();
            scope.spawn(move || {
                client();
                if has_ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                    eprintln!("the client has its answer, but the traced worker did not send it with `sendto`");
                    kill(worker, Signal::SIGKILL).unwrap();
                }
            });
            self.step_through_request(worker)
        })
    }

    fn stop_all_but(&self, worker: Pid) -> Vec<Stopped> {
        threads_of(self.process).filter(|&thread| thread != worker).filter_map(Stopped::new).collect()
    }

    fn step_through_request(&mut self, worker: Pid) -> Lines {
        let (mut lines, mut callers, mut has_answered) = (Lines::new(), Vec::new(), false);
        let mut others = self.stop_all_but(worker);
        loop {
            let registers = ptrace::getregs(worker).unwrap();
            let at = registers.rip;
            let instruction = self.decoded.entry(at).or_insert_with(|| decode(&self.memory, at));
            match (instruction.mnemonic, registers.rax as i64) {
                (Mnemonic::Syscall, number) if number == SYS_sendto => has_answered = true,
                (Mnemonic::Syscall, number) if has_answered && is_poll(number) => return lines,
                (Mnemonic::Call, _) => callers.push(at),
                (Mnemonic::Ret, _) => _ = callers.pop(),
                _ => {}
            }
            for store in &instruction.stores {
                let first = store.virtual_address(0, |register, _, _| value_of(register, &registers)).unwrap();
                // A string instruction has no size. It stops after each element.
                let last = first + store.memory_size().size().max(1) as u64 - 1;
                for line in first / LINE_BYTES..=last / LINE_BYTES {
                    let stack = [at].into_iter().chain(callers.iter().rev().take(CALLERS_KEPT).copied());
                    lines.entry(line * LINE_BYTES).or_insert_with(|| stack.collect());
                }
            }
            let may_wait = instruction.mnemonic == Mnemonic::Syscall && is_wait(&registers);
            if may_wait {
                others.clear();
            }
            ptrace::step(worker, None).unwrap();
            let status = waitpid(worker, Some(WaitPidFlag::__WALL)).unwrap();
            assert_eq!(status, WaitStatus::Stopped(worker, Signal::SIGTRAP));
            if may_wait {
                others = self.stop_all_but(worker);
            }
        }
    }

    /// The places in our own source that a stack of [`Lines`] passes through, by the program `addr2line`.
    pub fn describe(&self, stack: &[u64]) -> String {
        let maps = fs::read_to_string(format!("/proc/{}/maps", self.process)).unwrap();
        let program = fs::read_link(format!("/proc/{}/exe", self.process)).unwrap().display().to_string();
        let mapping = maps.lines().find(|mapping| mapping.ends_with(&program)).unwrap();
        let start = u64::from_str_radix(mapping.split_once('-').unwrap().0, 16).unwrap();
        let offsets = stack.iter().map(|address| format!("{:#x}", address - start));
        let mut addr2line = Command::new("addr2line");
        let output =
            addr2line.args(["--inlines", "--exe", &program]).args(offsets).output().expect("binutils is installed");
        let places = String::from_utf8_lossy(&output.stdout);
        let ours = places.lines().filter(|place| !place.starts_with("/rustc/"));
        let ours: Vec<_> = ours.filter_map(|place| Some(place.rsplit_once("/crates/")?.1)).take(4).collect();
        ours.join(" < ")
    }
}

/// A thread that stands still until this is dropped.
struct Stopped(Pid);

impl Stopped {
    /// `None` if the thread has ended.
    fn new(thread: Pid) -> Option<Stopped> {
        ptrace::seize(thread, ptrace::Options::PTRACE_O_EXITKILL).ok()?;
        let _ = ptrace::interrupt(thread);
        waitpid(thread, Some(WaitPidFlag::__WALL)).ok().map(|_| Stopped(thread))
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        let _ = ptrace::detach(self.0, None);
    }
}

/// Leaves out the kernel's threads for `io_uring`, which never stop for a tracer.
fn threads_of(process: u32) -> impl Iterator<Item = Pid> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).unwrap().flatten();
    threads
        .filter(|thread| fs::read_to_string(thread.path().join("comm")).is_ok_and(|name| !name.starts_with("iou-")))
        .map(|thread| Pid::from_raw(thread.file_name().to_str().unwrap().parse().unwrap()))
}

/// Whether the system call that is about to be made may wait for another thread.
fn is_wait(registers: &user_regs_struct) -> bool {
    let (number, poll_timeout) = (registers.rax as i64, registers.r10);
    number == SYS_futex || number == SYS_epoll_pwait2 || (is_poll(number) && poll_timeout != 0)
}

fn is_poll(system_call: i64) -> bool {
    [SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2].contains(&system_call)
}

fn decode(memory: &File, at: u64) -> Instruction {
    let mut code = [0; MAX_INSTRUCTION_BYTES];
    let length = memory.read_at(&mut code, at).unwrap();
    let instruction = Decoder::with_ip(64, &code[..length], at, DecoderOptions::NONE).decode();
    assert!(!instruction.is_invalid(), "{code:x?} at {at:#x} is no instruction");
    let is_store = |access: &&UsedMemory| {
        use OpAccess::{CondWrite, ReadCondWrite, ReadWrite, Write};
        let is_private = access.base() == Register::RSP || access.segment() == Register::FS;
        matches!(access.access(), Write | CondWrite | ReadWrite | ReadCondWrite) && !is_private
    };
    let stores =
        InstructionInfoFactory::new().info(&instruction).used_memory().iter().filter(is_store).copied().collect();
    Instruction { mnemonic: instruction.mnemonic(), stores }
}

fn value_of(register: Register, all: &user_regs_struct) -> Option<u64> {
    if register.is_segment_register() {
        return Some(0);
    }
    let by_number = [
        all.rax, all.rcx, all.rdx, all.rbx, all.rsp, all.rbp, all.rsi, all.rdi, all.r8, all.r9, all.r10, all.r11,
        all.r12, all.r13, all.r14, all.r15,
    ];
    register.is_gpr64().then(|| by_number[register.number()])
}
