//! Several futures at once.

use std::collections::VecDeque;
use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_lite::future::or;

/// Runs `background` for as long as `main` takes, or until it ends by itself.
pub(in crate::ops) async fn alongside<T>(main: impl Future<Output = T>, background: impl Future<Output = ()>) -> T {
    let background = async {
        background.await;
        pending().await
    };
    or(background, main).await
}

/// Runs at most `limit` of the futures at once, and hands `each` their outputs in order.
pub(in crate::ops) async fn buffered<F: Future>(
    limit: usize,
    futures: impl IntoIterator<Item = F>,
    mut each: impl FnMut(F::Output),
) {
    let mut futures = futures.into_iter();
    let mut window = VecDeque::new();
    poll_fn(|context| {
        loop {
            window.extend(futures.by_ref().take(limit - window.len()).map(Joined::new));
            window.iter_mut().for_each(|joined| joined.poll(context));
            match window.pop_front_if(|first| first.output.is_some()) {
                Some(first) => first.output.into_iter().for_each(&mut each),
                None if window.is_empty() => return Poll::Ready(()),
                None => return Poll::Pending,
            }
        }
    })
    .await
}

/// The first error cancels the other futures.
pub(in crate::ops) async fn try_join_all<E>(
    futures: impl IntoIterator<Item: Future<Output = Result<(), E>>>,
) -> Result<(), E> {
    let mut running = Vec::from_iter(futures.into_iter().map(Joined::new));
    poll_fn(|context| {
        running.iter_mut().for_each(|joined| joined.poll(context));
        running
            .extract_if(.., |joined| joined.output.is_some())
            .flat_map(|ended| ended.output)
            .try_for_each(|it| it)?;
        if running.is_empty() { Poll::Ready(Ok(())) } else { Poll::Pending }
    })
    .await
}

struct Joined<F: Future> {
    future: Pin<Box<F>>,
    output: Option<F::Output>,
}

impl<F: Future> Joined<F> {
    fn new(future: F) -> Self {
        Self { future: Box::pin(future), output: None }
    }

    fn poll(&mut self, context: &mut Context<'_>) {
        if self.output.is_none()
            && let Poll::Ready(output) = self.future.as_mut().poll(context)
        {
            self.output = Some(output);
        }
    }
}
