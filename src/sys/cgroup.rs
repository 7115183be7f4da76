//! The limits of this process's control groups, of version 1 or 2. A file that is missing or malformed sets none.

use std::path::{Path, PathBuf};

use super::sysfs;

/// How many whole CPUs the quota amounts to, and at least 1.
pub fn cpu_quota() -> Option<usize> {
    let of_group = |folder: &Path| {
        let (quota, period): (u64, u64) = match sysfs::text(folder.join("cpu.max")) {
            Some(text) => text.split_once(' ').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()))?,
            None => sysfs::number(folder.join("cpu.cfs_quota_us"))
                .zip(sysfs::number(folder.join("cpu.cfs_period_us")))?,
        };
        quota.checked_div(period)
    };
    least("cpu", of_group).map(|cpus| cpus.max(1) as usize)
}

/// In bytes. Version 1 gives a huge number for none.
pub fn memory_limit() -> Option<u64> {
    least("memory", |folder| {
        // It also covers the groups above a container's own, which cannot be seen.
        let inherited = sysfs::text(folder.join("memory.stat")).and_then(|text| {
            text.lines().find_map(|line| line.strip_prefix("hierarchical_memory_limit ")?.parse().ok())
        });
        let own = ["memory.max", "memory.limit_in_bytes"].map(|name| sysfs::number(folder.join(name)));
        own.into_iter().chain([inherited]).flatten().filter(|&bytes| bytes > 0).min()
    })
}

/// The least limit among the process's groups for this controller, and those above them.
fn least(controller: &str, limit: impl Fn(&Path) -> Option<u64>) -> Option<u64> {
    let read = |path| std::fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let memberships = read("/proc/self/cgroup").ok()?;
    let table = read("/proc/self/mountinfo").unwrap_or_default();
    let mut mounts: Vec<_> = table.lines().filter_map(Mount::parse).collect();
    if !mounts.iter().any(|mount| mount.controllers.is_none() && mount.point == Path::new(USUAL_MOUNT)) {
        mounts.push(Mount { root: "/".into(), point: USUAL_MOUNT.into(), controllers: None });
    }

    let has_it = |list: &str| list.split(',').any(|name| name == controller);
    let mut limits = Vec::new();
    for line in memberships.lines() {
        let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        let shows_group = |mount: &&Mount| match mount.controllers {
            Some(mounted) => has_it(mounted) && has_it(controllers),
            None => controllers.is_empty(),
        };
        for mount in mounts.iter().filter(shows_group) {
            let Ok(below) = Path::new(group).strip_prefix(&mount.root) else { continue };
            limits.extend(below.ancestors().filter_map(|group| limit(&mount.point.join(group))));
        }
    }
    limits.into_iter().min()
}

const USUAL_MOUNT: &str = "/sys/fs/cgroup";

struct Mount<'a> {
    /// The group that is at `point`.
    root: PathBuf,
    point: PathBuf,
    /// None for version 2.
    controllers: Option<&'a str>,
}

impl<'a> Mount<'a> {
    /// A line of mountinfo, if it is of control groups.
    fn parse(line: &'a str) -> Option<Self> {
        let (place, system) = line.split_once(" - ")?;
        let controllers = match system.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup", _, options, ..] => Some(options),
            ["cgroup2", ..] => None,
            _ => return None,
        };
        let mut paths =
            place.split(' ').skip(3).map(|path| path.replace("\\040", " ").replace("\\134", "\\"));
        Some(Self { root: paths.next()?.into(), point: paths.next()?.into(), controllers })
    }
}
