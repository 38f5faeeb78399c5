//! x
#[global_allocator]
static A: mimalloc::MiMalloc = mimalloc::MiMalloc;
fn main(){ let a:Vec<String>=std::env::args().collect();
let o=probedex_indexer::Options{threads:a[3].parse().ok(), modules:a.get(4).map(Into::into),..Default::default()};
match probedex_indexer::index(a[1].as_ref(),a[2].as_ref(),&o,&()){Ok(s)=>println!("{s:?}"),Err(e)=>println!("{e}")} }
