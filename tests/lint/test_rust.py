import pytest

from endian.lint.run import lint_paths
from tests.lint.support import verdicts

pytestmark = pytest.mark.endian("little")  # The parsers are not built for the guest.

# The body of a function, and what lint says of it.
BODIES = {
    "let word = u32::from_ne_bytes(four); word & 0x07": "ER001",
    "u32::from_ne_bytes(four) & 0xffff": "ER001",
    "ioctl_log.write_all(&n.to_ne_bytes())": "ER001",
    "u32::from_ne_bytes(four)": "ER001?",
    "let mut b = [0u8; 4]; file.read_exact(&mut b)?; u32::from_ne_bytes(b)": "ER001",
    "let all = fs::read(path)?; u32::from_ne_bytes(all[..4].try_into().unwrap())": "ER001",
    "let all = fs::read(path)?; all.chunks(4).map(u32::from_ne_bytes).sum()": "ER001",
    "let host_order = n.to_ne_bytes(); file.write_all(&host_order)?; 0": "ER001",
    "let mut out = vec![]; out.extend_from_slice(&n.to_ne_bytes()); fs::write(p, out); 0": "ER001",
    "let mut out = vec![]; out.extend(n.to_ne_bytes()); out": "ER001?",
    "let b = words.iter().flat_map(|x| x.to_ne_bytes()).collect(); file.write(&b)": "ER001",
    "let mut b = [0; 8]; file.read_exact(&mut b[..]); u16::from_ne_bytes([b[0], b[1]])": "ER001",
    "PyBytes::new(py, &n.to_ne_bytes())": "ER001",
    "n.to_ne_bytes()[0]": "ER001",
    "let [low, ..] = n.to_ne_bytes(); low": "ER001",
    "file.read_u32::<NativeEndian>()": "ER001",
    "file.read_u32::<LittleEndian>()": "",
    "assert_eq!(u32::from_le_bytes(n.to_ne_bytes()), 1); 0": "ER001",
    "u32::from_le(u32::from_ne_bytes(four)) >> 8": "",
    "file.write_all(&n.to_be().to_ne_bytes())": "",
    "f32::from_ne_bytes(n.to_ne_bytes())": "",
    "u32::from_ne_bytes([0x80; 4]) >> 1": "",
    "u32::from_ne_bytes(four) == 0": "",
    "file.write_all(&data[0].to_ne_bytes())": "",
    "libc::ioctl(fd, 1, n.to_ne_bytes().as_ptr())": "",
    "unsafe { mem::transmute(four) }": "ER002",
    "unsafe { transmute::<[u8; 8], u64>(other) }": "ER002",
    "let [low, high]: [u16; 2] = bytemuck::cast(n); 0": "ER002",
    "let real: f32 = unsafe { transmute(n) }; 0": "",
    "u32::from_le(unsafe { transmute::<_, u32>(four) })": "",
    "unsafe { *(data.as_ptr() as *const u32) >> 8 }": "ER002",
    "unsafe { data.as_ptr().cast::<u32>().read_unaligned() }": "ER002",
    "unsafe { ptr::read_unaligned(data.as_ptr() as *const u32).to_le() }": "",
    "file.write_all(bytemuck::cast_slice(words))": "ER002",
    "file.write_all(bytemuck::bytes_of(&n))": "ER002",
    "let p = words.as_ptr() as *const u8; file.write_all(from_raw_parts(p, 8))": "ER002",
    "let all = fs::read(path)?; let (_, w, _) = all.align_to::<u32>(); 0": "ER002",
    "register(words.as_ptr() as *const u8)": "ER002?",
    "u32::from_le_bytes(four).to_be()": "ER003",
    "file.write_all(&n.to_be().to_le_bytes())": "ER003",
    "let crc = n >> 8 ^ 1; u32::from_le(crc)": "ER003",
    "u16::from_be(address.sin_port)": "",
    'if cfg!(target_endian = "little") { n.to_ne_bytes()[0] } else { 0 }': "",
    "if target_endian_is_little { n.to_ne_bytes()[0] } else { 0 }": "ER001",
    '#[cfg(target_endian = "big")]\nlet a = n.to_ne_bytes()[3];\nn.to_ne_bytes()[0]': "ER001?",
    '#[cfg(all(unix, target_arch = "x86_64"))]\nlet a = n.to_ne_bytes()[0];': "",
    '#[cfg(any(windows, feature = "fast"))]\nlet a = n.to_ne_bytes()[0];': "ER001",
    '#[cfg(not(target_arch = "x86_64"))]\nlet a = n.to_ne_bytes()[0];': "ER001",
    "let a = n.to_ne_bytes()[0]; // endian: host-order\nn.to_ne_bytes()[0]": "ER001",
    "// endian: host-order\nlet a = n\n.to_ne_bytes()[0];": "",
    'let a = "n.to_ne_bytes()[0]"; /* n.to_ne_bytes()[0] */': "",
}


@pytest.mark.parametrize(("body", "expected"), BODIES.items())
def test_a_function(tmp_path, body, expected):
    source = f"fn job(four: [u8; 4], data: &[u8], words: &[u32], n: u32) -> u32 {{\n{body}\n}}\n"
    assert verdicts(tmp_path / "a.rs", source) == expected


FILES = {
    "fn f(out: &mut Vec<u8>, n: u32) { out.extend_from_slice(&n.to_ne_bytes()); }": "ER001",
    "fn parse(b: &[u8]) -> u32 { u32::from_ne_bytes(b[4..8].try_into().unwrap()) }": "ER001",
    "fn f() { let fd = libc::eventfd(0, 0); write(fd, &1u64.to_ne_bytes()); }": "ER001?",
    "struct Node { next: *const Node } fn f(n: &Node) { n as *const Node as *const u8; }": "",
    "struct Head { tag: u8, size: u32 }\n"
    "fn f(w: W, head: &Head) { w.write_all(bytemuck::bytes_of(head)); }": "ER002",
    "impl S { fn b(&self) -> &[u8; 16] { unsafe { transmute(&self.a) } } }\n"
    "type Lane = u64; struct S { a: [Lane; 2] }": "ER002",
    "macro_rules! m { ($t:ty) => { fn f(w: W, n: $t) { w.write(&n.to_ne_bytes()); } } }": "ER001",
    "/// Docs.\n// endian: host-order\n#[inline]\nfn f(n: u32) -> u8 {\nn.to_ne_bytes()[0] }": "",
    '#![cfg(target_os = "windows")]\nfn f(n: u32) -> u8 { n.to_ne_bytes()[0] }': "",
    "impl Hash for S { fn hash(&self, h: H) { h.write(&self.0.to_ne_bytes()) } }": "ER001?",
    "#[test]\nfn a() { parse(1u32.to_ne_bytes()) }": "ER001?",
    "#[test]\nfn a() { assert_eq!(1u16.to_ne_bytes(), [1, 0]); }": "ER001",
}


@pytest.mark.parametrize(("source", "expected"), FILES.items())
def test_a_file(tmp_path, source, expected):
    assert verdicts(tmp_path / "a.rs", source) == expected


def test_the_place_is_the_method_in_a_file_saved_on_windows(tmp_path):
    source = "\ufefffn low(é: u32) -> u8 {\r\n    (é + 1)\r\n    /* é */ .to_ne_bytes()[0]\r\n}\r\n"
    (tmp_path / "a.rs").write_bytes(source.encode())
    (found,) = lint_paths([tmp_path]).findings
    assert (found.line, found.column, found.function) == (3, 14, "low")


def test_a_python_name_leads_to_the_functions_behind_it(tmp_path):
    (tmp_path / "a.rs").write_text("#[pyfunction]\nfn flags() { word(1) }\nfn word(n: u8) {}")
    report = lint_paths([tmp_path])
    assert "flags" in report.exported
    assert report.distances("tagword.flags") == {"flags": 0, "word": 1}


def test_what_is_not_rust_is_named(tmp_path):
    (tmp_path / "a.rs").write_text("}{ transmute ?? ]")
    assert list(lint_paths([tmp_path]).unread) == [tmp_path / "a.rs"]
