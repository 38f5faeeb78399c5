# shellcheck shell=sh disable=SC2016
# What the tests do in each guest, as root. Never run it anywhere else: it deletes probes and locks the kernel down.
[ -e /in/traced.db ] && [ -e /in/probedex ] || exit 2
cp /in/probedex /bin
tracing=/sys/kernel/tracing

# step NAME COMMAND...: run it, and print its status and both outputs for guest.rs.
step() {
  name=$1
  shift
  "$@" > /tmp/stdout 2> /tmp/stderr
  printf '\036%s\037%s\037' "$name" "$?"
  cat /tmp/stdout
  printf '\037'
  cat /tmp/stderr
}
probe() { probedex probe -k kernel.db "$@"; }
events() { cat $tracing/dynamic_events; }
append() { while IFS= read -r line; do printf '%s\n' "$line" >> $tracing/dynamic_events || return; done; }
switch() { for group in $2; do echo "$1" > "$tracing/events/$group/enable"; done; }

# record GROUPS COMMAND...: print what the events of GROUPS record while it runs.
record() {
  groups=$1
  shift
  : > $tracing/trace
  switch 1 "$groups"
  "$@"
  switch 0 "$groups"
  grep -v '^#' $tracing/trace
}

trigger() { ./traced && echo 0 > /sys/class/net/dummy0/carrier; }

# interrupt SIGNAL: send it once a long add has begun to write.
interrupt() {
  probedex probe -k kernel.db --no-inlines --add-specs many.specs &
  while [ ! -d $tracing/events/many ] && [ -d /proc/$! ]; do :; done
  kill "-$1" $!
  wait $!
}

# several: add the event busy:several, which has three probes.
several() { for function in vfs_read vfs_write vfs_statx; do echo "p:busy/several $function n=%dx:u64"; done | append; }
listed() { events | grep -c "$1"; }

# free NAME: try to delete busy:several, run the commands that the refusal gives, and try again.
free() {
  step "$1" probedex probe -d busy:several
  sed -n 's/.*run `\(.*\)`$/\1/p' /tmp/stderr > /tmp/advice
  step "$1-probes" listed '^p:busy/several '
  step "$1-advice" sh -e /tmp/advice
  step "$1-freed" probedex probe -d busy:several
}

# held EVENT COMMAND...: run it while perf has busy:EVENT open.
held() {
  id=$(cat "$tracing/events/busy/$1/id")
  shift
  ./hold "$id" "$@"
}

busy_events() {
  several
  mkdir "$tracing/instances/their own"
  echo 1 > "$tracing/instances/their own/events/busy/several/enable"
  free in-instance
  rmdir "$tracing/instances/their own"
  several
  switch 1 busy
  echo 'hist:keys=n if n > 1' >> $tracing/events/busy/several/trigger
  echo 'stacktrace:5 if n == 12345' >> $tracing/events/busy/several/trigger
  free with-triggers
  several
  echo 'enable_event:busy:several' >> $tracing/events/sched/sched_kthread_stop/trigger
  free named-by-trigger
  several
  probedex probe -x traced.db -D 'busy:one=main' -D 'busy:two=greet' | sed 's,busy/[a-z]*,busy/program,' | append
  for event in several program; do
    step "perf-$event" held $event probedex probe -d busy:$event
    step "perf-$event-probes" listed "^p:busy/$event "
  done
  step perf-elsewhere held several probedex probe -d busy:program
  step perf-gone probedex probe -d busy:several
}

step boot-trace grep -v '^#' $tracing/trace
switch 0 'boot kprobes'
step boot-delete probedex probe --del '*'

echo 'p:other/theirs do_sys_openat2' | append
[ ! -e $tracing/synthetic_events ] || echo 's:their_synthetic u64 value' | append
step before events

step dry-add probe -n -a 'vfs_write count'
step after-dry-add events
step module-unloaded probe -m dummy -a dummy_xmit

# These name no kernel, so they use its BTF and kallsyms.
write_123() { probedex trace --json "$1" -- dd if=/dev/zero of=/tmp/written bs=123 count="$2" status=none; }
carrier_on() { probedex trace --json -m dummy "$1" -- sh -c 'echo 1 > /sys/class/net/dummy1/carrier'; }
step btf-trace write_123 'vfs_write count file->f_inode->i_ino' 2
step btf-inode stat -c %i /tmp/written
step btf-return write_123 'vfs_write%return result=$retval' 1
step btf-module-unloaded carrier_on dummy_change_carrier
insmod dummy.ko numdummies=2
ip link set dummy0 up
ip link set dummy1 up
step btf-module carrier_on 'dummy_change_carrier dev->name new_carrier'
step btf-module-raw carrier_on 'dummy_change_carrier on=%si:u8 devices=@numdummies:s32'
step btf-uncached env XDG_CACHE_HOME=/proc/none probedex check 'vfs_write count'
probedex cache -q clear
echo 2 > /proc/sys/kernel/kptr_restrict
step btf-hidden probedex probe -D vfs_read
echo 0 > /proc/sys/kernel/kptr_restrict

step add-function probe vfs_write count text=buf:ustring
step add-inline probe -a '__do_sys_umask mask'
step add-return probe --add 'vfs_write%return $retval'
step add-module probe -m dummy -a 'dummy_change_carrier dev->name:string new_carrier numdummies'
step add-program probe -x traced.db -a 'greet round name:string' -a 'greet%return $retval'
step trace record 'probe probe_traced' trigger
step list probe -x traced.db --list
step list-json probe -x traced.db --json --list 'probe*:*'
step list-bare probedex probe -l
step added events

step add-again probe -a 'vfs_write count text=buf:ustring'
step add-theirs probe -a 'theirs=vfs_read'
step wrong-kernel probedex probe -k other.db -a vfs_read
step wrong-kernel-list probedex probe -k other.db -l
step wrong-module probedex probe -m ./other-dummy.db -a dummy_xmit
step wrong-program probedex probe -x traced.db --installed-as /in/traced-other -a main
step debug-file probedex probe -x traced.db --installed-as /in/traced.debug -a main
step no-build-id probedex probe -x anonymous.db -a main
step last-line-fails probe -a vfs_read -x traced.db -a main -m dummy -a 'sched:sched_switch=dummy_xmit'
step output-fails probe --json -o /missing/out.json -a vfs_read
step delete-nothing probedex probe -d 'nothing*'
step dry-delete probedex probe -n -d 'vfs_*'
for signal in INT TERM HUP; do step "interrupt-$signal" interrupt $signal; done
switch 1 probe/vfs_write
step busy probedex probe -d probe:vfs_write
switch 0 probe/vfs_write
step after-refusals events

busy_events

step force probe -f --json -a 'vfs_write count'
step quiet-add probedex probe -q -x anonymous -a main
step delete-json probedex probe --json -d vfs_write_1 -d probe_anonymous:main
step delete probedex probe -d 'probe:* | probe_traced:*'
step after-delete events

# shellcheck source-path=SCRIPTDIR source=trace/steps.sh
. ./steps.sh

step fprobe-add probe --fprobe -a 'f:in=vfs_write count' -a 'f:out=vfs_write%return $retval'
step fprobe-trace record f ./traced
step fprobe-list probe -l 'f:*'
step fprobe-delete probedex probe -d 'f:*'

mkdir /tmp/older
ln -s $tracing/kprobe_events $tracing/uprobe_events /tmp/older
step older-add probe --tracefs /tmp/older -a vfs_read -x traced.db -a main
step older-list probedex probe --tracefs /tmp/older -l
step older-delete probedex probe --tracefs /tmp/older -d 'probe*:*'
step after-older events

step sample-add append < sample.definitions
step sample-formats cat $tracing/events/sample/*/format
step static-formats cat $tracing/events/ftrace/print/format $tracing/events/sched/sched_switch/format
step save probedex formats 'sample:e1?' sched_switch ftrace/print -o /tmp/live.bin
step saved base64 /tmp/live.bin
mkdir -p /tmp/copy/events/ftrace /tmp/copy/events/sched /tmp/copy/events/sample
cp $tracing/events/header_* /tmp/copy/events
for event in ftrace/print sched/sched_switch sched/sched_wakeup $(cd $tracing/events && echo sample/e? sample/e1?); do
  mkdir "/tmp/copy/events/$event"
  cp "$tracing/events/$event/format" "/tmp/copy/events/$event"
done
step save-copy probedex formats --tracefs /tmp/copy 'sample:e1?' sched_switch ftrace/print -o /tmp/copy.bin
step saved-copy base64 /tmp/copy.bin
step save-nothing probedex formats sched_switch no_such_event

mkdir -p /etc
echo 'nobody:x:65534:65534::/:/bin/sh' > /etc/passwd
step unprivileged su nobody -c 'probedex probe -l'
mkdir -m 777 /tmp/open
step btf-unprivileged su nobody -c 'HOME=/tmp/open probedex probe -D vfs_read'
mkdir /tmp/home
probedex index -q anonymous -o /tmp/home/private.db
echo old > /tmp/home/private.txt
chmod 600 /tmp/home/private.db /tmp/home/private.txt
chown -R 65534:65533 /tmp/home
step root-index probedex index anonymous -o /tmp/home/private.db
step root-query env HOME=/tmp/home probedex probe -x anonymous -D main -o /tmp/home/private.txt
step root-modes stat -c %a /tmp/home/private.db /tmp/home/private.txt
step root-owners find /tmp/home -exec stat -c %u:%g {} +
echo mine > /tmp/home/roots.txt
step not-writable su nobody -c 'HOME=/tmp/home probedex probe -x anonymous -D main -o /tmp/home/roots.txt'
step user-clears su nobody -c 'HOME=/tmp/home probedex cache clear'
mount -t securityfs security /sys/kernel/security
echo confidentiality > /sys/kernel/security/lockdown
step lockdown probe -a vfs_read
umount -l $tracing /sys/kernel/debug
step unmounted probedex probe -l
