use std::io;
use std::ops::ControlFlow::{Break, Continue};
use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};

use crate::*;

/// A reader and writer that runs a closure at each transfer.
struct Hook<F>(F);

impl<F: FnMut()> io::Write for Hook<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.0)();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<F: FnMut()> io::Read for Hook<F> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        (self.0)();
        Ok(bytes.len())
    }
}

#[test]
fn a_token_cancels_only_within_its_scope() {
    let (index, token) = (flat(1), CancelToken::new());
    token.scope(|| index.add(&line(1))).unwrap();
    assert!(!token.is_cancelled());
    token.clone().cancel();
    assert!(token.is_cancelled());
    token.scope(|| {
        CancelToken::new().scope(|| index.add(&line(1))).unwrap();
        assert_fails(index.add(&line(1)), ErrorKind::Cancelled, "");
    });
    assert_eq!(index.search(&line(1), 9).unwrap()[0].len(), 3);
}

#[test]
fn a_token_ends_a_call_that_is_waiting() {
    let (index, token) = (flat(1), CancelToken::new());
    // The save holds the index, so the other thread's add can only wait or be cancelled.
    let writer = Hook(|| {
        std::thread::scope(|threads| {
            let add = threads.spawn(|| token.scope(|| index.add(&line(1))));
            std::thread::sleep(std::time::Duration::from_millis(5));
            token.cancel();
            assert_fails(add.join().unwrap(), ErrorKind::Cancelled, "");
        })
    });
    index.save(writer, Format::Native).unwrap();
}

#[test]
fn an_iterator_ends_after_an_error() {
    let mut hits = flat(5).cursor(&line(1), &SearchOptions::new()).unwrap().into_iter();
    let token = CancelToken::new();
    token.cancel();
    assert_fails(token.scope(|| hits.next().unwrap()), ErrorKind::Cancelled, "");
    assert!(hits.next().is_none());
}

#[test]
fn progress_is_reported_and_can_cancel() {
    let index = untrained();
    assert_fails(
        with_progress(|_| Break(()), || index.train(&line(100))),
        ErrorKind::Cancelled,
        "",
    );
    assert!(!index.info().unwrap().trained);

    let mut reports = 0;
    let report = |progress: Progress| {
        assert!(!progress.task.is_empty() && progress.done <= progress.total);
        reports += 1;
        Continue(())
    };
    with_progress(report, || index.train(&line(100))).unwrap();
    assert!(reports > 0);
}

#[test]
fn a_panic_in_a_callback_reaches_the_caller_and_leaves_the_index_usable() {
    fn fail<T>() -> T {
        resume_unwind(Box::new(42))
    }
    let index = untrained();
    let attempts: [&dyn Fn() -> Result<()>; 3] = [
        &|| with_progress(|_| fail(), || index.train(&line(100))),
        &|| index.save(Hook(fail), Format::Native),
        &|| Index::load(&cpu(), Hook(fail), 1000, &IndexOptions::new()).map(drop),
    ];
    for attempt in attempts {
        let payload = catch_unwind(AssertUnwindSafe(attempt)).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&42));
    }
    index.train(&line(100)).unwrap();
}

#[test]
fn a_callback_may_drop_a_handle_but_not_make_a_call() {
    let context = cpu();
    let index = flat(10);
    let mut other = index.copy_to(&context, &IndexOptions::new()).ok();
    let held = context.info().unwrap().host_bytes;
    let writer = Hook(|| {
        other = None;
        assert_invalid(index.add(&line(1)), "callback");
    });
    index.save(writer, Format::Native).unwrap();
    assert!(context.info().unwrap().host_bytes < held);
}
