# shellcheck shell=sh disable=SC2016
# The part of session.sh that runs `probedex trace`. It needs that script's `step`, and runs only in a guest.
[ -e /in/workload.db ] || exit 2
tracing=/sys/kernel/tracing

trace() { probedex trace -k kernel.db "$@"; }
json() { trace --json "$@"; }

# start NAME ARGUMENTS...: start a trace in the background, and wait until it records. Its PID is in $started.
start() {
  log=/tmp/$1
  shift
  : > "$log.err"
  probedex trace -k kernel.db --json "$@" > "$log.out" 2> "$log.err" &
  started=$!
  while ! grep -q '^tracing ' "$log.err" && [ -d /proc/$started ]; do usleep 20000; done
}

# result NAME PID: wait for that trace, and give its output and status.
result() {
  wait "$2"
  status=$?
  cat "/tmp/$1.out"
  cat "/tmp/$1.err" >&2
  return $status
}

# All that a trace has to leave as it found it.
state() {
  ls $tracing/instances
  cd $tracing && cat dynamic_events set_event set_event_pid tracing_on trace_clock trace_options && cat trace
  cd /in || return
}

# zero_byte: print the kernel's own text for an empty string of a process, and for a fault after it.
zero_byte() {
  printf '%s\n' 'p:zero/byte vfs_write zero=+u0(%si):ustring unreachable=+0(+u0(\-1)):string' | append
  record zero dd if=/dev/zero of=/dev/null bs=1 count=1 status=none | grep '^ *dd-'
  echo '-:zero/byte' | append
  : > $tracing/trace
}

questions() {
  ip link set lo up
  step trace-opens trace 'path_openat nd->name->name' -- ./workload opens
  step trace-tcp trace 'tcp_connect from=sk->__sk_common.skc_rcv_saddr:ipv4 sport=sk->__sk_common.skc_num
                                    to=sk->__sk_common.skc_daddr:ipv4 dport=sk->__sk_common.skc_dport' \
    --if 'sk->__sk_common.skc_family == 2' -- ./workload tcp
  step trace-tcp6 json 'tcp_connect to=sk->__sk_common.skc_v6_daddr:ipv6 whole=sk->__sk_common.skc_v6_daddr' \
    --if 'sk->__sk_common.skc_dport == 8443' -- ./workload tcp
  case $(uname -r) in
    5.10.*) step trace-drops json kfree_skb --count-by '$caller' -- ./workload drops 7 ;;
    6.1.*) step trace-drops json kfree_skb_reason --count-by reason -- ./workload drops 7 ;;
    *) step trace-drops json sk_skb_reason_drop --count-by reason -- ./workload drops 7 ;;
  esac
  step trace-latency json vfs_read --latency --if 'count >= 1000' -- ./workload blocked 300
  step trace-latency-text trace vfs_read --latency --count-by 'file->f_op->read_iter' --if 'count >= 1000' -- ./workload blocked 3
  step trace-line json -x workload.db "workload.c:$(grep -n 'traced line' workload.c | cut -d : -f 1) \$vars" -- ./workload locals
  step trace-hist json vfs_write --hist count -- ./workload writes 9
  step trace-counts trace vfs_write --count-by '$comm, odd=count % 2' -- ./workload writes 9
}

values() {
  step trace-typed json -x workload.db 'inspect job->state job->urgent job->grade job->delta job->load *at job->run name
                                             job->address:ipv4 job->next job->next->state sum=at->x+at->y' -- ./workload typed
  step trace-struct trace -x workload.db 'inspect *job' -- ./workload typed
  step trace-errno trace 'do_sys_openat2%return $retval' --if '$retval < 0' -- ./workload opens
  step trace-buffer json 'vfs_write $params' -- ./workload writes 1
  step trace-blocked json 'vfs_read%return count result=$retval' --if 'count >= 1000' -- ./workload blocked 300
  step trace-recursion json -x workload.db 'factorial%return n result=$retval' -- ./workload recursion 5
  step trace-module json -m dummy 'dummy_change_carrier dev->netdev_ops->ndo_start_xmit' --stack \
    -- sh -c 'echo 1 > /sys/class/net/dummy0/carrier'
  step trace-faults json 'vfs_write *pos value=((long *)buf)[0]@user' --buffer-size 8K -- ./workload faults 600
  step trace-faults-if json vfs_write --if '((long *)buf)[0] != 0' --count-by '*pos % 3' --buffer-size 8K -- ./workload faults 600
  step trace-faults-hist json vfs_write --hist '((long *)buf)[0]' --buffer-size 8K -- ./workload faults 600
  step trace-text-if json 'path_openat nd->name->name' --if 'nd->name->name == "/proc/version" && $comm != "sh"' -- ./workload opens
  step trace-long json 'vfs_write count buf:string' -- ./workload long_text
  step trace-long-if json 'vfs_write count' --if 'buf != "a"' -- ./workload long_text
  step trace-file-name json 'vfs_write%return $retval' 'vfs_write file->f_path.dentry->d_name.name' -- ./workload writes 1
  step trace-bytes json -x workload.db 'inspect short_name digest' -- ./workload typed
  step trace-hist-float trace -x workload.db inspect --hist 'job->load' -- ./workload typed
  for form in '' --json '--count-by $comm,nd->name->name'; do
    # shellcheck disable=SC2086
    step "trace-control${form%% *}" trace 'path_openat nd->name->name' $form -- ./workload control_codes
  done
}

stacks() {
  step trace-stack json vfs_write --stack -- ./workload writes 1
  step trace-stack-return json 'vfs_write%return' --stack -- ./workload writes 1
  step trace-stack-program json -x workload-frames.db report --stack -- ./workload-frames nested 1
  step trace-stack-frameless trace -x workload.db report --stack -- ./workload nested 1
}

subjects() {
  # Another process writes all the while.
  while usleep 20000; do echo noise > /dev/null; done &
  noise=$!
  step trace-family json 'vfs_write count' -- ./workload family
  mkfifo /tmp/go
  ./workload later < /tmp/go &
  exec 8> /tmp/go
  start pid 'vfs_write count' -p $!
  echo >&8
  step trace-pid result pid $started
  start comm 'vfs_write count' --comm 'w*d' --max-events 2
  ./workload writes 5
  step trace-comm result comm $started
  kill $noise
  step trace-no-pid trace vfs_write -p 99999
  step trace-no-command trace vfs_write -- ./missing
  step trace-failing trace vfs_write -- false
  step trace-duration trace ksys_sync --duration 200ms -- sleep 1000
  step trace-sleeper pidof sleep
  step trace-namespace unshare -pf probedex trace -k kernel.db --json 'vfs_write count' -- ./workload family

  { trace --json 'vfs_write count' --duration 2 2> /tmp/own.err | cat > /tmp/own.out; } &
  while ! grep -qs '^tracing ' /tmp/own.err && [ -d /proc/$! ]; do usleep 20000; done
  ./workload writes 3
  step trace-own result own $!

  echo 1 > /sys/devices/system/cpu/cpu1/online
  step trace-order json 'vfs_write *pos' -- ./workload hop 200
  echo 0 > /sys/devices/system/cpu/cpu1/online
}

losses() {
  step trace-lost trace 'vfs_write *pos' --buffer-size 8K -o /tmp/flood -- ./workload flood 20000
  step trace-lost-lines grep -c pos= /tmp/flood
  step trace-lost-stacks trace vfs_write --stack --buffer-size 8K -o /dev/null -- ./workload flood 5000
  # A return probe has 4,096 slots.
  step trace-missed json 'vfs_read%return' --count-by '$retval' -- ./workload blocked 4200
}

company() {
  start first 'vfs_write count' --comm workload
  first=$started
  start second 'vfs_write size=count' --comm workload
  second=$started
  start victim vfs_write --comm workload
  kill -KILL $started
  wait $started 2> /dev/null
  step trace-killed-left ls $tracing/instances
  step trace-beside-add probedex probe -q -k kernel.db -a 'beside:vfs_write=vfs_write count'
  step trace-next json 'vfs_write count' -- ./workload writes 2
  step trace-killed-gone ls $tracing/instances
  step trace-beside-delete probedex probe -q -d beside:vfs_write
  kill -INT $first
  kill -TERM $second
  step trace-first result first $first
  step trace-second result second $second
}

closed_pipe() { trace vfs_write -- ./workload flood 100000 | head -n 1; }

step zero-byte zero_byte

# Someone else is using the top instance, with options that a new one inherits.
echo 'p:neighbour/rare ksys_sync' >> $tracing/dynamic_events
echo 1 > $tracing/events/neighbour/enable
echo theirs > $tracing/trace_marker
echo stacktrace > $tracing/trace_options
echo nooverwrite > $tracing/trace_options
step trace-before state
questions
values
stacks
subjects
losses
company
step trace-closed-pipe closed_pipe
step trace-wrong-kernel probedex trace -k other.db vfs_read
step trace-after state
echo nostacktrace > $tracing/trace_options
echo overwrite > $tracing/trace_options
echo 0 > $tracing/events/neighbour/enable
echo -:neighbour/rare >> $tracing/dynamic_events
