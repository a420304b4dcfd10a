//! Reads an allocation trace: one event a line, where `+N` allocates N bytes and takes the next
//! id (0, 1, ...), `-I` frees id I, and `#` starts a comment.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Allocate { id: usize, bytes: usize },
    Free { id: usize, bytes: usize },
}

/// The events with their line numbers, or what is wrong and on which line.
pub fn parse(file: &[u8]) -> Result<Vec<(usize, Event)>, String> {
    let text = String::from_utf8_lossy(file);
    // The size of each id, until it is freed.
    let mut live: Vec<Option<usize>> = Vec::new();
    let mut events: Vec<(usize, Event)> = Vec::new();
    for (number, line) in (1..).zip(text.trim_start_matches('\u{FEFF}').lines()) {
        let event: Option<Event> =
            parse_line(line, &mut live).map_err(|cause| format!("line {number}: {cause}"))?;
        events.extend(event.map(|event| (number, event)));
    }
    if events.is_empty() {
        return Err("no events: expected lines such as `+24` and `-0`".into());
    }
    Ok(events)
}

fn parse_line(line: &str, live: &mut Vec<Option<usize>>) -> Result<Option<Event>, String> {
    if line.contains('\0') {
        return Err("this is not UTF-8 text; if it is UTF-16, save it as UTF-8".into());
    }
    if line.trim_end().contains('\r') {
        return Err("lines end in a bare carriage return; save it with LF or CRLF".into());
    }
    let line: &str = line.split('#').next().unwrap_or_default().trim();
    if line.is_empty() {
        return Ok(None);
    }
    let marks = |fence: &str| line.starts_with(fence) && line.contains(&format!("{fence} "));
    if marks("==") || marks("--") {
        return Err("this is a Valgrind log; from_valgrind.py turns it into a trace".into());
    }
    let malformed = || {
        format!(
            "expected `+BYTES` or `-ID`, found {:?}",
            line.chars().take(40).collect::<String>()
        )
    };
    let digits: &str = line.strip_prefix(['+', '-']).ok_or_else(malformed)?;
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(malformed());
    }
    let number: usize = digits
        .parse()
        .map_err(|_| format!("{digits} is too large"))?;
    if line.starts_with('+') {
        // C's `malloc(0)` still gives a pointer to free.
        let bytes: usize = number.max(1);
        live.push(Some(bytes));
        return Ok(Some(Event::Allocate {
            id: live.len() - 1,
            bytes,
        }));
    }
    let size: &mut Option<usize> = live
        .get_mut(number)
        .ok_or_else(|| format!("id {number} is not allocated yet"))?;
    let bytes: usize = size
        .take()
        .ok_or_else(|| format!("id {number} is already freed"))?;
    Ok(Some(Event::Free { id: number, bytes }))
}
