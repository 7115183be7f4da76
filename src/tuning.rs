//! Limits, and the constants that trade one cost for another. `docs/limits.md` lists the limits.

use std::time::Duration;

pub const MAX_WORKERS: usize = 4096;
pub const MAX_SPARE_THREADS: usize = 32_768;
pub const DEFAULT_SPARE_THREADS: usize = 256;
pub const MAX_DEPENDENCIES: usize = 1 << 24;
pub const MAX_NAME_BYTES: usize = 65_535;
pub const MAX_TASK_GROUPS: usize = 1 << 22;

/// The stack that a body is sure of on the library's threads, if a `std::thread` would have less.
pub const LEAST_STACK_BYTES: usize = 4 << 20;
pub const MAX_STACK_BYTES: usize = 1 << 40;

/// What each of those threads has besides, for waits to nest tasks in.
pub const NESTING_STACK_BYTES: usize = 4 << 20;

/// Free slots move between a thread and the shared list this many at a time. More means fewer lock
/// acquisitions, and more slots idling in each thread.
pub const SLOT_BATCH: usize = 256;

/// There are this many such lists, and schedulers take turns with them.
pub const SLOT_SHARDS: usize = 16;

/// With less address space left than this, a list uses the free slots of the others before it gets a segment of its own.
pub const AMPLE_ADDRESS_SPACE: usize = 2 << 30;

/// How many slots' extensions a thread allocates at once. It loses those that it has not used when it exits.
pub const EXTENSION_BATCH: usize = 16;

/// Address space that must be left for each task slot: enough for all tasks to be cancelled with a message
/// each. It is never touched, so it matters only under a limit such as `RLIMIT_AS`.
pub const HEADROOM_PER_TASK: usize = 640;

/// How many allocations ahead a free slot is prefetched. It was last written on another core, and
/// arrives in about the time that this many spawns take.
pub const SLOT_PREFETCH: usize = 12;

/// The same for the node or the record of a task whose spawn takes longer.
pub const NODE_PREFETCH: usize = 3;

/// Firing an edge prefetches the slot this far beyond the dependent's. Graphs mostly run in about the order in
/// which they were spawned, so that one is needed soon.
pub const SUCCESSOR_PREFETCH: usize = 32;

/// A worker that ends a task more often than this is running tasks that cost less than moving them.
pub const BRISK_TASK: Duration = Duration::from_nanos(160);
/// Such a worker is robbed only of a queue this long, or of a task that has lain there for `BRISK_PATIENCE`.
pub const BRISK_QUEUE: usize = 64;
pub const BRISK_PATIENCE: Duration = Duration::from_micros(8);

/// The most tasks that one steal takes. They stay stealable, so a large batch costs no balance.
pub const STEAL_BATCH: usize = 256;

/// After this long with its own queue a worker takes the oldest task of some other source, so that a task that keeps
/// spawning its successor starves nobody. Streams and the helpers of loops make way as often.
pub const TIME_SLICE: Duration = Duration::from_millis(2);

/// The tasks before the first look at the clock for that, and the most between two looks while tasks are short.
pub const CLOCK_STRIDES: [u32; 2] = [4, 64];

/// How many tasks in a row a waiter finds that it cannot run before it stops looking for what it awaits.
pub const FRUITLESS_LOOKS: usize = 256;

/// A group's waiter looks for members under this many other tasks in its own queue, and among this many of the oldest
/// in each other one. It pauses between its rounds from the first of these times to the second.
pub const BURIED_ENTRIES: usize = 64;
/// How many of its latest failures a group leaves their payloads, at least.
pub const GROUP_PAYLOADS: usize = 1024;
pub const HELPED_ENTRIES: usize = 8;
pub const HELP_PAUSES: [Duration; 2] = [Duration::from_nanos(250), Duration::from_micros(4)];

/// How long a worker sleeps with no stand-in before it asks again whether that is safe.
pub const UNREPLACED_SLEEP: Duration = Duration::from_millis(10);

/// An edge is traced back to its dependency only past this many others of that task.
pub const TRACED_BACK_EDGES: usize = 1024;

/// How often one task's priority is raised. Otherwise a chain of rising priorities would take quadratic time.
pub const MAX_RAISES: u8 = 8;

/// How many lazy tasks a worker holds. Further ones are spawned in full.
pub const LAZY_TASKS: usize = 128;

/// How long a thief waits for such a worker to share them, before it interrupts all threads to take one.
pub const LAZY_PATIENCE: Duration = Duration::from_micros(2);

/// How many tasks a worker spawns in full after it has found another idle, and after a thief has had to interrupt it.
pub const EAGER_SPAWNS: [u32; 2] = [8, 256];

/// A thread keeps this many closed groups for its next ones: enough for deep recursion.
pub const SPARE_GROUPS: usize = 256;

/// A barrier with more members than the first of these has them report their ends once its count has gone over them as
/// often as the second. A report costs about as much as that many looks.
pub const REPORT_ENDS_AFTER: [usize; 2] = [64, 16];

/// A loop's pieces aim at the second of these times, and are not cut below the first for the sake of balance. They are in
/// ticks of `clock::stamp`: cycles, or else nanoseconds.
pub const PIECE_TICKS: [u64; 2] = [1_500, 160_000];

/// A loop that takes fewer ticks than this wakes no worker, unless it comes that soon after another.
pub const WAKING_TICKS: u64 = 60_000;

/// How long a loop's helper waits for the caller's next loop, and how often it looks for other tasks meanwhile.
pub const HELPER_LINGER: Duration = Duration::from_micros(30);
pub const HELPER_LOOKS: Duration = Duration::from_micros(3);

/// How long a loop's caller polls for the last pieces before it sleeps: more than one should take.
pub const LOOP_JOIN_SPIN: Duration = Duration::from_micros(50);

/// The rows and columns of a loop's tile, unless the host chooses. They shrink until each worker has this many.
pub const LARGEST_TILE: [usize; 2] = [32, 512];
pub const TILES_A_WORKER: usize = 64;

/// The pieces of a deterministic reduction, and the most if the host gives a grain. Its results depend on these, so
/// they must never change.
pub const FIXED_PIECES: u32 = 256;
pub const MAX_FIXED_PIECES: u32 = 4096;

/// A scheduler asks whether memory is left after each this many failures that it keeps.
pub const FAILURES_UNCHECKED: usize = 64;

/// Inlined tasks leave dead queue entries. A queue is compacted once it may hold this many.
pub const STALE_ENTRIES: usize = 4096;

/// How long an idle worker leaves a submitting thread's queue alone between looks. A worker that
/// follows on the submitter's heels makes both miss the cache on every task; one that lets a backlog
/// form pays those misses once a batch.
pub const SUBMITTER_POLL: Duration = Duration::from_micros(4);

/// While submitters spawn at least this many tasks in such a period, an idle worker stays away until they
/// are `STREAM_BACKLOG` ahead. The tasks that they are still adding edges to then stay in their own cache.
pub const STREAM_RATE: u64 = 24;
pub const STREAM_BACKLOG: u64 = 768;

/// How long an idle worker searches before it sleeps. Waking it costs the waker a system call.
pub const SEARCH_TIME: Duration = Duration::from_micros(64);

/// While another searches too, a worker may search this many times as long as it has worked.
pub const SEARCH_CREDIT: u32 = 4;

/// Between two rounds it pauses for this fraction of the time that it has searched, and this long for each other searcher.
pub const SEARCH_PAUSE_DIVISOR: u32 = 16;
pub const SEARCH_PAUSE_A_SEARCHER: Duration = Duration::from_nanos(250);

/// How long a wait polls before it sleeps.
pub const WAIT_SPIN: Duration = Duration::from_micros(15);

/// A waiter looks for cycles only after sleeping this long, so brief waits never pay for it.
pub const PATROL_DELAY: Duration = Duration::from_millis(1);

/// After a search for cycles, the next one waits this many times as long as it took.
pub const PATROL_REST: u32 = 20;

/// The longest pause between two looks for a condition that nothing signals.
pub const RECHECK_PERIOD: Duration = Duration::from_millis(50);

/// A busy worker polls between tasks at most this often, and after a round rests this many times as long as it took.
pub const POLL_PERIOD: Duration = Duration::from_micros(20);
pub const POLL_REST: u32 = 20;

/// How long an idle worker polls before it starts to offer its core to other threads between rounds.
pub const POLL_SPIN: Duration = Duration::from_micros(20);

/// How long a scheduler that is being destroyed only polls, before it asks the polls to give up. A message that
/// is on its way should arrive in this time.
pub const POLL_GRACE: Duration = Duration::from_millis(500);

/// How many launch callbacks may be on one stack. Further launches wait for one of them to return.
pub const LAUNCH_DEPTH: u32 = 4;

/// The groups of one compilation.
pub const MAX_GROUPS: usize = 1 << 20;
pub const MAX_SOURCE_BYTES: usize = 64 << 20;

/// Address space that must be left to lower a group, and for each byte of its text.
pub const ROOM_FOR_A_GROUP: usize = 2048;
pub const ROOM_FOR_A_SOURCE_BYTE: usize = 128;

/// A longer kernel is compiled for the CPU as it was written. Splitting it at its barriers takes time and code
/// that can grow with the square of this.
pub const ANALYSED_KERNEL_TOKENS: usize = 16_384;

/// A kernel that may include more files than this is not cached.
pub const MAX_INCLUDED_FILES: usize = 10_000;

/// How much of one compiler's output is kept, and how much of that goes into an error message.
pub const MAX_LOG_BYTES: usize = 1 << 20;
pub const LOG_BYTES_IN_MESSAGES: usize = 8192;

/// Room for several thousand kernels.
pub const DEFAULT_CACHE_BYTES: u64 = 256 << 20;
pub const DEFAULT_COMPILE_TIME: Duration = Duration::from_secs(300);

/// How long past its limit NVRTC has to stop by itself, before its thread is left behind.
pub const NVRTC_GRACE: Duration = Duration::from_secs(2);

/// The largest frame of a function that runs on a fiber, and the fiber's stack, which leaves room for calls
/// such as `printf`. The odd part spreads the stacks over the sets of the cache and the TLB.
pub const FIBER_FRAME_BYTES: usize = 64 << 10;
pub const FIBER_STACK_BYTES: usize = 2 * FIBER_FRAME_BYTES + 4096 + 192;

/// The block size of element-wise kernels. On the CPU a block is one loop, so longer is cheaper.
pub const ELEMENTWISE_CPU_THREADS: u32 = 1024;
pub const ELEMENTWISE_GPU_THREADS: u32 = 256;

/// How often Parla's `run()` looks for tasks that cannot run.
pub const PARLA_WATCH_PERIOD: Duration = Duration::from_millis(200);

/// How long nothing must have moved before it says so. A host may well pause between two spawns.
pub const PARLA_STANDSTILL: Duration = Duration::from_secs(2);

/// How long a stop waits for a `run()` that has not begun, before it calls back on its own thread.
pub const PARLA_RUN_GRACE: Duration = Duration::from_millis(200);

/// The longest that a continuation is held for the worker of a task that it awaited.
pub const PARLA_RESULT_GRACE: Duration = Duration::from_secs(1);

/// How many tasks a report names before it says how many more there are.
pub const NAMED_IN_REPORTS: usize = 12;

/// The most tasks that the watchdog describes. Those that hold the others up come first.
pub const WATCHDOG_LINES: usize = 100;

/// The shortest and longest pause between two of its looks. The longest is also how long its thread can outlive
/// the last scheduler.
pub const WATCHDOG_PAUSES: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(250)];

/// The room for a trace's events, of which only what is used takes memory. A plain task needs 64 bytes and 8 an
/// edge, and a named, placed one about 200, so a million of those fit with a data task each.
pub const DEFAULT_TRACE_BYTES: u64 = 512 << 20;
pub const TRACE_BYTES: std::ops::RangeInclusive<u64> = 64 << 10..=1 << 40;

/// The most by which an events file grows at a time. Larger steps are a little cheaper, and hold one thread up for longer.
pub const TRACE_FILE_STEP_BYTES: usize = 1 << 20;

/// An event must fit in a chunk, so names are cut short and long lists of edges are split.
pub const TRACED_TEXT_BYTES: usize = 4096;
pub const TRACED_EDGES_AN_EVENT: usize = 256;

/// Writing a trace takes up to about this many times the memory of its events.
pub const TRACE_MODEL_GROWTH: usize = 12;

/// Up to this many bytes of events, every scheduler that is destroyed rewrites the files.
pub const TRACE_REWRITE_BYTES: usize = 64 << 10;

/// How long writing a trace waits for the times of a GPU's work. Its monitor needs up to a millisecond.
pub const TRACE_GPU_PATIENCE: Duration = Duration::from_millis(50);

/// The points on each of a timeline's curves of waiting tasks: about as many as a screen has pixels.
pub const TRACE_SAMPLES: usize = 2000;

/// Longer names make a graph unreadable, and Graphviz refuses very long ones.
pub const GRAPH_LABEL_LETTERS: usize = 120;

/// A transfer gets one thread for each this many bytes: about what moves while a worker wakes up.
pub const COPY_BYTES_A_THREAD: usize = 1 << 20;

/// The most threads on one transfer, unless the host chooses. About this many saturate a socket's memory.
pub const DEFAULT_COPY_THREADS: usize = 16;

/// Threads take a transfer this many bytes at a time. Less means more locking; more, a longer wait for
/// the last thread.
pub const COPY_CHUNK_BYTES: usize = 256 << 10;

/// How long the thread that leads a transfer polls for the last chunks before it sleeps.
pub const COPY_STRAGGLER_SPIN: Duration = Duration::from_micros(100);

/// Transfers from this size on bypass the cache, which would not keep their result for its reader anyway.
pub const COPY_STREAMING_BYTES: usize = 8 << 20;

/// A fill must be this many times as large. It has no source to keep in the cache, and is several times faster there.
pub const FILL_STREAMING_FACTOR: usize = 4;

/// Within a batch of that size, shorter entries still use the cache: streaming ends with a costly fence.
pub const SHORTEST_STREAM_BYTES: usize = 16 << 10;

/// Smaller transfers are done by the thread that submits them. Handing one to a worker and waking its
/// waiter costs tens of microseconds, which a second thread wins back only from about this size on.
pub const COPY_OFFLOAD_BYTES: usize = 4 << 20;

pub const MAX_BATCH_ENTRIES: usize = 1 << 20;

// The DSA constants are estimates: none has been measured on a device.

/// Where the CPU may stand in, smaller transfers do not repay a task and a trip to the device.
pub const DSA_OFFLOAD_BYTES: usize = 64 << 10;

/// The most that one descriptor moves, and so the most that one page fault leaves to the CPU.
pub const DSA_PIECE_BYTES: usize = 2 << 20;

/// The most descriptors that one task has in flight.
pub const DSA_WINDOW: usize = 32;

/// How long a task polls the device before it lets other tasks run.
pub const DSA_POLL: Duration = Duration::from_micros(20);

/// How often a piece is offered to full queues before the CPU may stand in.
pub const DSA_RETRIES: u32 = 256;

/// How long a device may make no progress, unless the host chooses.
pub const DEFAULT_DSA_TIMEOUT: Duration = Duration::from_secs(10);

pub const MAX_ALTERNATIVES: usize = 4096;
pub const MAX_TASK_DEVICES: usize = 256;
pub const MAX_TASK_ARRAYS: usize = 65_536;

/// How often a task that commutes on several arrays looks whether all are free, before it gets in line for them. More
/// lets others pass it for longer, and costs each waiting task an edge a look.
pub const TURN_ATTEMPTS: u32 = 6;

/// A thread that spawns tasks with arrays looks at the backlog once in so many, and naps if that is over this many for
/// each worker and this many tasks have ended since its last look. A smaller backlog fits the caches better, and
/// shows the workers less that could run at once.
pub const PACING_PERIOD: u32 = 256;
pub const PACED_BACKLOG_A_WORKER: u64 = 1024;
pub const PACING_PROGRESS: u64 = 16;
pub const PACING_NAP: Duration = Duration::from_micros(250);

/// For how many different extents an array keeps idle scratch memory.
pub const KEPT_SCRATCH_SHAPES: usize = 16;

/// How many tasks may have started on one device without their work having ended. This bounds how far bodies
/// run ahead, and with that the streams and events in use.
pub const TASKS_IN_FLIGHT: u64 = 256;

/// Once a placement has more unfinished tasks than this, those that lack no data pass all phases at their start.
/// Looking ahead costs about twice as much, and gains them nothing behind such a backlog.
pub const TASKS_PLANNED_AHEAD: usize = 128;

/// How many reservations of lower priority a task looks at, to see whether taking them back makes room.
/// If that many do not, it waits: their tasks are about to start anyway.
pub const CLAIMS_OUTRANKED: usize = 64;

/// How many ancestors are searched for uses of an array before a data task simply waits for the rest.
pub const ANCESTORS_SEARCHED: usize = 64;

/// All the arguments of one kernel, with their padding. Every CUDA device takes this much.
pub const MAX_ARGUMENT_BYTES: usize = 4096;

/// A block's dynamic shared memory on the CPU: more than any GPU has, so what runs there runs here.
pub const MAX_CPU_SHARED_BYTES: u32 = 1 << 20;

/// A worker takes this fraction of its fair share of a kernel's remaining blocks at a time. More pieces
/// even out unequal blocks, and cost one contended update each.
pub const BLOCK_PIECES: u64 = 4;

/// The blocks of a launch that can wait for each other on the CPU. Each takes a thread.
pub const MAX_RESIDENT_BLOCKS: u64 = 1024;

/// How long all running blocks poll memory before one more begins, and before the launch fails if none can.
pub const BLOCK_WAIT_STEP: Duration = Duration::from_micros(500);
pub const BLOCK_WAIT_LIMIT: Duration = Duration::from_secs(5);

/// How long the worker that began a kernel polls for the last blocks before it has itself replaced.
pub const BLOCK_JOIN_SPIN: Duration = Duration::from_micros(200);

/// A CPU stream that is never empty gives its worker up after this many batches. Each new job may wake
/// another worker, which costs a system call.
pub const STREAM_BATCHES_PER_JOB: u32 = 64;

/// How many steps ahead a CPU stream's batch is prefetched, for the reason given at `SLOT_PREFETCH`.
pub const STREAM_PREFETCH: usize = 8;

/// A CPU stream keeps room for this many steps between bursts.
pub const KEPT_STREAM_STEPS: usize = 1 << 16;

/// A body that has up to this many of its arrays as memory allocates nothing for them.
pub const SPARE_LOANS: usize = 16;

/// Freed memory is kept for reuse up to this fraction of the GPU's or, for host memory, the machine's.
pub const CACHED_MEMORY_DIVISOR: u64 = 16;

/// Allocation waits while freed memory that enqueued work may still use exceeds this fraction.
pub const RETIRING_MEMORY_DIVISOR: u64 = 4;

/// How long it waits for that work. Not for ever, since the work may be waiting for the caller.
pub const RETIRING_PATIENCE: Duration = Duration::from_secs(5);

/// The shortest and longest pause between two looks at a busy GPU. Each look takes the driver's lock from
/// the threads that launch.
pub const MONITOR_PAUSES: [Duration; 2] = [Duration::from_micros(20), Duration::from_millis(1)];

/// The shortest is taken once for each record that the last look found reached, up to this many. Where work ends
/// that often, more is queued behind it.
pub const MONITOR_BATCH: u64 = 8;

/// Any pause between two looks is at least this fraction of the time since anything happened, which bounds the
/// delay that it adds.
pub const POLL_PAUSE_DIVISOR: u32 = 64;

/// An idle worker pauses this long for each record beyond the first that a stream has yet to reach: a small part of
/// what the shortest kernels take.
pub const POLL_PAUSE_A_RECORD: Duration = Duration::from_nanos(500);

/// How long a waiter or an idle worker polls a GPU before it leaves that to the monitor, and how long any wait polls while
/// a worker may. The monitor and the wake-ups add about 150 µs, which is 4% of this.
pub const DEVICE_SPIN: Duration = Duration::from_millis(4);

/// The streams of normal and of high priority that are made when a GPU is opened, since making one later can wait
/// for the kernels that run then. They serve the shared streams, the bodies that run at once, and the host's streams.
pub const STREAMS_MADE_AHEAD: [usize; 2] = [24, 4];
pub const MAX_STREAMS: u64 = 128;

/// A stream skips a wait if it has waited for as much of one of the last this many others.
pub const REMEMBERED_WAITS: usize = 8;

/// A stream that nobody watches asks which of its events are free before it takes each this many more.
pub const UNCHECKED_RECORDS: usize = 64;

/// A GPU counts as lost once this many queries of one stream have failed with no success between them.
pub const FAILED_QUERIES: u32 = 100;

/// Managed arrays may pin this fraction of the machine's memory, unless the host chooses.
pub const PINNED_MEMORY_DIVISOR: u64 = 4;

/// A smaller array is staged unless the host chooses: copying it once more takes tens of microseconds, which is
/// less than pinning and unpinning it do.
pub const SMALLEST_PINNED_ARRAY: usize = 256 << 10;

/// A staged copy has this many chunks of this size with the GPU at once. Up to four threads fill or empty each.
pub const STAGING_CHUNKS: usize = 3;
pub const STAGING_CHUNK_BYTES: usize = 4 << 20;

/// A staged download up to this size is finished by whoever sees it arrive, and a larger one by its sender.
pub const STAGED_ASIDE_BYTES: usize = 1 << 20;

/// How long the process's exit waits for frees and unloads that are under way.
pub const CLEANUP_AT_EXIT: Duration = Duration::from_secs(1);

/// How long the monitor keeps looking with nothing to watch, so that a steady flow never has to wake it.
pub const MONITOR_LINGER: Duration = Duration::from_micros(500);

/// The commands of one buffer, with those of a nested buffer counted each time that it is nested.
pub const MAX_COMMANDS: usize = 1 << 24;

/// Address space that must be left for each command, to finalize a buffer.
pub const ROOM_FOR_A_COMMAND: usize = 512;

/// How deep buffers, branches and loops nest. Recording and linking recurse that far; replaying never does.
pub const MAX_COMMAND_DEPTH: usize = 64;

pub const MAX_BRANCHES: usize = 65_536;

/// Another worker joins a replay only while its strands of commands start less often than this. Shorter ones
/// take less time than the queue's cache line needs to move between two cores and back.
pub const SHARED_STRAND: Duration = Duration::from_nanos(300);

/// The first and the longest pause between two looks at a replay's queue. A look delays the runner by one
/// cache miss, and a pause delays the help.
pub const WATCH_PAUSES: [Duration; 2] = [Duration::from_nanos(500), Duration::from_micros(8)];

/// How long a watcher looks on before it takes a layer from a runner that is alone, or leaves the next ones to
/// it. Taking one interrupts every running thread of the process, which costs about as much.
pub const LANE_PATIENCE: Duration = Duration::from_micros(4);

/// For how many replays, that one included, layers go through the queue after a watcher has found one slow.
/// The next replay is likely to be like it, and then spreads at once.
pub const SHARED_REPLAYS: u8 = 2;

/// How long one job watches a replay before its worker looks for other tasks.
pub const WATCH_SHIFT: Duration = Duration::from_micros(100);

/// The most tasks in a graph, and how deep graphs may be nested in each other.
pub const MAX_GRAPH_TASKS: usize = 1 << 24;
pub const MAX_GRAPH_DEPTH: usize = 32;

/// About what a recorded task and its plan take.
pub const ROOM_FOR_A_RECORDED_TASK: usize = 512;

/// For how many bindings of its arrays a graph keeps a plan, and for how many counts of rounds a captured part keeps a
/// command buffer. Each takes memory in proportion to the tasks.
pub const KEPT_GRAPH_PLANS: usize = 4;
pub const KEPT_GRAPH_LOOPS: usize = 4;

/// The most rows of a copy that a graph captures, on the CPU and on a GPU. Each is a command. On a GPU more would take
/// longer than ending the part, and copying them in one call.
pub const MAX_CAPTURED_ROWS: [usize; 2] = [4096, 16];

/// About how many parts of later rounds a run spawns before it waits. More hide the wait, and delay a cancellation.
pub const GRAPH_PARTS_AHEAD: usize = 128;

/// The fewest rounds for which a captured part is given a loop on its device, which has to be built first, and the
/// most that it is given at once, which cannot be cancelled.
pub const ROUNDS_IN_A_LOOP: [u64; 2] = [16, 1024];

/// [`SHARED_STRAND`] for the tasks of a graph, in ticks of `clock::stamp`.
pub const SHARED_STRAND_TICKS: u64 = 800;

/// A thread that waits for a run does it itself if it takes less than this, in the same ticks.
pub const BRIEF_RUN_TICKS: u64 = 250_000;

/// The first and the longest pause between two looks at a graph's round that one worker runs alone.
pub const GRAPH_WATCH_PAUSES: [Duration; 2] = [Duration::from_micros(2), Duration::from_micros(16)];
