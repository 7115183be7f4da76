//! Finding the work queues in sysfs.

use std::path::Path;

use super::descriptor::{FILL, MOVE};
use crate::sys::sysfs;

pub const DEVICES: &str = "/sys/bus/dsa/devices";

pub struct Config {
    /// Such as "wq0.1", which is also its name in /dev/dsa.
    pub name: String,
    pub node: Option<usize>,
    /// How many descriptors a dedicated queue holds. A shared one says when it is full.
    pub dedicated_size: Option<usize>,
    pub max_transfer_bytes: usize,
}

/// Each queue of each DSA device, or why it cannot be used.
pub fn work_queues() -> impl Iterator<Item = Result<Config, String>> {
    let numbers = |name: &str| -> Option<(u32, u32)> {
        let (device, queue) = name.strip_prefix("wq")?.split_once('.')?;
        Some((device.parse().ok()?, queue.parse().ok()?))
    };
    let listing = std::fs::read_dir(DEVICES).into_iter().flatten().flatten();
    let mut queues: Vec<_> = listing.filter_map(|entry| numbers(entry.file_name().to_str()?)).collect();
    queues.sort_unstable();
    queues.into_iter().filter_map(|(device, queue)| {
        // The analytics accelerator's queues are on the same bus. Its devices are called "iax".
        let folder = Path::new(DEVICES).join(format!("dsa{device}"));
        let state = sysfs::text(folder.join("state"))?;
        let name = format!("wq{device}.{queue}");
        Some(read(&folder, &state, &name).map_err(|why| format!("{name} {why}")))
    })
}

fn read(device: &Path, device_state: &str, name: &str) -> Result<Config, String> {
    let queue = Path::new(DEVICES).join(name);
    let text = |file| sysfs::text(queue.join(file)).unwrap_or_default();
    let require = |holds: bool, otherwise: &str| if holds { Ok(()) } else { Err(otherwise.to_owned()) };
    require(device_state == "enabled" && text("state") == "enabled", "is not enabled")?;
    require(text("type") == "user", "is not for user programs")?;
    require(sysfs::number(device.join("pasid_enabled")) != Some(0), "has no shared virtual memory")?;
    let masks = [device.join("op_cap"), queue.join("op_config")];
    let can = |opcode| masks.iter().filter_map(sysfs::text).all(|mask| allows(&mask, opcode));
    require(can(MOVE) && can(FILL), "cannot both copy and fill")?;

    let positive = |file: &str| {
        // Older kernels have the limits only on the device.
        let value = sysfs::text(queue.join(file)).or_else(|| sysfs::text(device.join(file)));
        let value = value.and_then(|text| text.parse().ok());
        value.filter(|&value| value > 0).ok_or_else(|| format!("has no valid {file}"))
    };
    Ok(Config {
        name: name.to_owned(),
        node: sysfs::number(device.join("numa_node")),
        dedicated_size: match &*text("mode") {
            "shared" => None,
            "dedicated" => Some(positive("size")?),
            _ => return Err("has no valid mode".into()),
        },
        max_transfer_bytes: positive("max_transfer_size")?,
    })
}

/// Reads a mask of opcodes: words such as "0x3ff 0x0", lowest first, or "00000000,000003ff", lowest last.
fn allows(mask: &str, opcode: u8) -> bool {
    let lowest = match mask.strip_prefix("0x") {
        Some(words) => words.split(' ').next(),
        None => mask.rsplit(',').next(),
    };
    lowest.and_then(|word| u64::from_str_radix(word, 16).ok()).is_some_and(|word| word >> opcode & 1 == 1)
}
