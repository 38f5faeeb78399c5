//! The questions of the guide, each in one command, and the tables.

use serde_json::json;

use super::{event_lines, line_with, objects, on_each_kernel};

#[test]
fn who_opens_which_files() {
    on_each_kernel(|kernel| {
        let mut lines = event_lines(kernel, "trace-opens");
        // The kernel can try a lookup again in a slower way.
        lines.dedup();
        let names = ["/dev/null", "/proc/version", "/no/such/file"];
        assert_eq!(lines, names.map(|name| format!("workload path_openat name=\"{name}\"")));
    });
}

#[test]
fn tcp_connections_have_their_addresses_and_ports() {
    on_each_kernel(|kernel| {
        let line = "workload tcp_connect from=127.0.0.2 sport=40001 to=127.0.0.3 dport=8080";
        assert_eq!(event_lines(kernel, "trace-tcp"), [line]);
        let [event] = &objects(kernel, "trace-tcp6")[..] else {
            panic!("there is one connection to that port")
        };
        assert_eq!(event["values"], json!({"to": "::1", "whole": "::1"}));
    });
}

#[test]
fn dropped_packets_are_counted_by_reason_or_by_caller() {
    on_each_kernel(|kernel| {
        let values = match kernel.version {
            "5.10" => json!({"caller": "__udp4_lib_rcv"}),
            _ => json!({"reason": "SKB_DROP_REASON_NO_SOCKET"}),
        };
        let rows = objects(kernel, "trace-drops");
        assert!(rows.contains(&json!({"values": values, "hits": 7})), "{rows:?}");
    });
}

#[test]
fn the_latency_of_hundreds_of_blocked_reads_is_in_a_histogram() {
    on_each_kernel(|kernel| {
        let [row] = &objects(kernel, "trace-latency")[..] else { panic!("one function is timed") };
        assert_eq!(
            (&row["values"], &row["hits"], &row["unit"]),
            (&json!({"function": "vfs_read"}), &json!(300), &json!("ns"))
        );
        assert!(row["min"].as_u64().unwrap() >= 300_000_000, "{row}");
        let buckets = row["buckets"].as_array().unwrap();
        assert_eq!(buckets.iter().map(|bucket| bucket["hits"].as_u64().unwrap()).sum::<u64>(), 300);
        assert!(
            buckets[0]["from"].as_u64() <= row["min"].as_u64()
                && row["min"].as_u64() <= buckets[0]["to"].as_u64()
        );

        let text = kernel.step("trace-latency-text").ok();
        let (title, bars) = text.split_once('\n').unwrap();
        assert!(
            title.starts_with("function=vfs_read read_iter=") && title.contains("pipe_read: 3 calls, min "),
            "{text}"
        );
        assert!(bars.contains(&format!("|{}\n", "#".repeat(40))), "{text}");
    });
}

#[test]
fn a_line_of_an_optimised_program_shows_its_locals() {
    on_each_kernel(|kernel| {
        let events = objects(kernel, "trace-line");
        let found: Vec<_> = events
            .iter()
            .map(|event| json!(["index", "doubled", "sum"].map(|name| &event["values"][name])))
            .collect();
        assert_eq!(found, [json!([0, 10, 0]), json!([1, 12, 10]), json!([2, 14, 23])]);
        for event in &events {
            assert_eq!(
                (&event["function"], &event["line"]),
                (&json!("checksum"), &json!(line_with("traced line")))
            );
            assert!(event["file"].as_str().unwrap().ends_with("workload.c"));
            let keys: Vec<_> = event.as_object().unwrap().keys().collect();
            assert_eq!(keys, ["time", "cpu", "pid", "comm", "event", "function", "file", "line", "values"]);
        }
    });
}

#[test]
fn the_sizes_from_1_to_9_are_summed_up() {
    on_each_kernel(|kernel| {
        let buckets = [(1, 1, 1), (2, 3, 2), (4, 7, 4), (8, 15, 2)]
            .map(|(from, to, hits)| json!({"from": from, "to": to, "hits": hits}));
        let histogram = json!({"values": {}, "hits": 9, "min": 1, "max": 9, "sum": 45, "buckets": buckets});
        assert_eq!(objects(kernel, "trace-hist"), [histogram]);
        let table = "      hits  comm        odd\n         5  \"workload\"  1\n         4  \"workload\"  0\n";
        assert_eq!(kernel.step("trace-counts").ok(), table);
    });
}
