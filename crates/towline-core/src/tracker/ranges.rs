//! The lists such as `0-4,7` in an indexed Job's status, compared without spelling them out.

use crate::syntax::indexes::MOST_TASKS;
use std::ops::Range;

/// Numbers, as sorted ranges that do not overlap.
#[derive(Debug, Clone, Default)]
pub(super) struct Ranges(Vec<Range<u32>>);

impl Ranges {
    /// None if the text is not such a list, or names more tasks than an array can have.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split_terminator(',').map(parse_range).collect::<Option<Vec<_>>>()?;
        parts.sort_by_key(|part| part.start);
        let mut ranges: Vec<Range<u32>> = Vec::new();
        for part in parts {
            match ranges.last_mut() {
                Some(last) if part.start <= last.end => last.end = last.end.max(part.end),
                _ => ranges.push(part),
            }
        }
        let count: usize = ranges.iter().map(ExactSizeIterator::len).sum();
        (count <= MOST_TASKS).then_some(Self(ranges))
    }

    /// The numbers that `other` lacks, in order.
    pub fn without(&self, other: &Self) -> Vec<u32> {
        let mut numbers = Vec::new();
        for range in &self.0 {
            let first_overlap = other.0.partition_point(|excluded| excluded.end <= range.start);
            let overlaps = other.0[first_overlap..].iter().take_while(|excluded| excluded.start < range.end);
            let mut next = range.start;
            for excluded in overlaps {
                numbers.extend(next..excluded.start);
                next = excluded.end;
            }
            numbers.extend(next..range.end);
        }
        numbers
    }
}

fn parse_range(text: &str) -> Option<Range<u32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let first: u32 = first.parse().ok()?;
    let last: u32 = last.parse().ok()?;
    let end = last.checked_add(1)?;
    (first < end).then_some(first..end)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::indexes;

    #[test]
    fn the_difference_is_that_of_the_lists_spelled_out() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let [these, those] = [(); 2].map(|()| (0..20).filter(|_| random.bool()).collect::<Vec<u32>>());
            let ranges = |numbers| Ranges::parse(&indexes::write(numbers)).unwrap();
            let expected: Vec<_> = these.iter().copied().filter(|number| !those.contains(number)).collect();
            assert_eq!(ranges(&these).without(&ranges(&those)), expected);
        }
    }

    #[test]
    fn disorder_is_mended_and_nonsense_is_refused() {
        assert_eq!(Ranges::parse("7,1-3,2-4,2").unwrap().without(&Ranges::default()), [1, 2, 3, 4, 7]);
        for text in ["a", "5-1", "1-", "1,,2", "0-100000", "4294967295"] {
            assert!(Ranges::parse(text).is_none(), "{text}");
        }
    }
}
