//! Predicates on the attributes of rows.

use crate::convert::ToRaw;
use crate::handle::Handle;
use crate::{sys, Context, Result};

/// A test of the attribute whose number comes first. As in SQL, a null meets none but `IsNull`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition<'a> {
    /// It is this value.
    Equal(usize, i64),
    /// It is another value.
    NotEqual(usize, i64),
    /// It is below this value.
    Less(usize, i64),
    /// It is at most this value.
    LessOrEqual(usize, i64),
    /// It is above this value.
    Greater(usize, i64),
    /// It is at least this value.
    GreaterOrEqual(usize, i64),
    /// It is one of these values, which may be in any order.
    In(usize, &'a [i64]),
    /// It is a value, and none of these.
    NotIn(usize, &'a [i64]),
    /// It is null.
    IsNull(usize),
    /// It is any value.
    IsNotNull(usize),
}

impl Condition<'_> {
    /// Appends its set, if it has one, to `members`.
    fn raw(self, members: &mut Vec<i64>) -> Result<sys::gpuann_condition> {
        let mut size_of = |set: &[i64]| {
            members.extend_from_slice(set);
            set.len().to_raw("a set")
        };
        let (attribute, comparison, value) = match self {
            Self::Equal(attribute, value) => (attribute, sys::GPUANN_COMPARE_EQUAL, value),
            Self::NotEqual(attribute, value) => (attribute, sys::GPUANN_COMPARE_NOT_EQUAL, value),
            Self::Less(attribute, value) => (attribute, sys::GPUANN_COMPARE_LESS, value),
            Self::LessOrEqual(attribute, value) => {
                (attribute, sys::GPUANN_COMPARE_LESS_OR_EQUAL, value)
            }
            Self::Greater(attribute, value) => (attribute, sys::GPUANN_COMPARE_GREATER, value),
            Self::GreaterOrEqual(attribute, value) => {
                (attribute, sys::GPUANN_COMPARE_GREATER_OR_EQUAL, value)
            }
            Self::In(attribute, set) => (attribute, sys::GPUANN_COMPARE_IN, size_of(set)?),
            Self::NotIn(attribute, set) => (attribute, sys::GPUANN_COMPARE_NOT_IN, size_of(set)?),
            Self::IsNull(attribute) => (attribute, sys::GPUANN_COMPARE_IS_NULL, 0),
            Self::IsNotNull(attribute) => (attribute, sys::GPUANN_COMPARE_IS_NOT_NULL, 0),
        };
        Ok(sys::gpuann_condition { attribute: attribute.to_raw("attribute")?, comparison, value })
    }
}

/// One predicate for all the queries of a search, or one for each. A row passes a predicate if it
/// meets all of its conditions. They serve any searches of any indexes, and are cheap to make.
#[derive(Debug)]
pub struct Predicates(pub(crate) Handle<sys::gpuann_predicates>);

impl Predicates {
    /// One predicate, for any number of queries.
    pub fn for_all(context: &Context, conditions: &[Condition<'_>]) -> Result<Self> {
        Self::per_query(context, [conditions])
    }

    /// A predicate for each query of a search, in their order.
    pub fn per_query<'a, P: AsRef<[Condition<'a>]>>(
        context: &Context,
        predicates: impl IntoIterator<Item = P>,
    ) -> Result<Self> {
        let (mut conditions, mut members, mut offsets) = (Vec::new(), Vec::new(), vec![0]);
        let mut condition_count = 0;
        for predicate in predicates {
            for condition in predicate.as_ref() {
                conditions.push(condition.raw(&mut members)?);
            }
            condition_count = conditions.len().to_raw("conditions")?;
            offsets.push(condition_count);
        }
        let count = (offsets.len() - 1).to_raw("predicates")?;
        let member_count = members.len().to_raw("members")?;
        // SAFETY: each count is that of its vector, and the offsets have one more.
        let handle = unsafe {
            Handle::create(
                |api| api.predicates_destroy,
                |c, out| {
                    (c.api.predicates_create)(
                        context.0.raw(),
                        count,
                        conditions.as_ptr(),
                        condition_count,
                        offsets.as_ptr(),
                        members.as_ptr(),
                        member_count,
                        out,
                        c.options,
                        c.error,
                    )
                },
            )
        };
        handle.map(Self)
    }
}
