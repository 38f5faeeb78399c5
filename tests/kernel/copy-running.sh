# shellcheck shell=sh
# In a guest: load the modules in its folder, and print an archive of the files that `index --running` reads.
for module in ./*.ko; do insmod "$module"; done
cd / || exit
for file in proc/kallsyms proc/modules proc/version sys/kernel/notes sys/kernel/btf/* sys/module/*/notes/.note.gnu.build-id \
  sys/kernel/debug/kprobes/blacklist sys/kernel/tracing/README sys/kernel/tracing/available_filter_functions \
  sys/kernel/tracing/events/header_page; do
  # The kernel gives most of them a size of 0, so tar cannot read them itself.
  mkdir -p "/tmp/copy/${file%/*}" && cat "$file" > "/tmp/copy/$file" || exit
done
tar -c -C /tmp/copy .
