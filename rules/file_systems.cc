#include "rules/file_systems.h"

#include <algorithm>
#include <vector>

#include "base/text.h"

namespace evpack::rules {
namespace {

constexpr std::string_view kLocalFileSystems =
    // On a disk or in an image.
    "apfs bcachefs btrfs cramfs erofs exfat ext2 ext3 ext4 f2fs fuseblk hfs hfsplus iso9660 jfs "
    "msdos nilfs2 ntfs ntfs3 reiserfs squashfs ubifs udf ufs vfat xfs zfs "
    // Over those, or shared by a virtual machine's own host.
    "aufs ecryptfs fuse.fuse-overlayfs fuse.squashfuse overlay overlayfs shiftfs virtiofs "
    // In memory, or the kernel's own.
    "binfmt_misc bpf cgroup cgroup2 configfs debugfs devpts devtmpfs efivarfs fuse.lxcfs fusectl "
    "hugetlbfs mqueue nsfs proc pstore ramfs rootfs securityfs selinuxfs sysfs tmpfs tracefs "
    // What container engines call their mounts.
    "bind configs image none secrets shm volume";

}  // namespace

bool IsLocalFileSystem(std::string_view type) {
  static const std::vector<std::string_view> kLocal = Split(kLocalFileSystems, ' ');
  return type.empty() || std::ranges::count(kLocal, Lower(type)) > 0;
}

}  // namespace evpack::rules
