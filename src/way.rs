//! A request's way. `plan` is all that comes before the verdict, and `route` all that comes after.
//! Between them the worker finds the verdict, in the cache or by asking.

use crate::cache::{Key, KeyMaker};
use crate::check::Question;
use crate::config::Config;
use crate::guard::{Guarded, guard};
use crate::policy::Policy;
use crate::refusal::Refusal;
use crate::request::Request;
use crate::rule::Rule;
use crate::rule::pattern::Captures;
use crate::tags::Tags;
use crate::verdict::Allow;
use crate::{destination, rule};

pub struct Plan {
    /// A place in `Config::rules`.
    pub rule: usize,
    pub tags: Tags,
    pub policy: Policy,
    pub key: Key,
}

/// Match a rule, read its tags, settle its policy, make the cache key.
/// A refusal comes with its rule, if one matched.
pub fn plan(
    config: &Config,
    keys: &KeyMaker,
    request: &Request,
    route_policy: impl FnOnce() -> Option<Vec<u8>>,
) -> Result<Plan, (Option<usize>, Refusal)> {
    let (rule, captures) = rule::find(&config.rules, request).map_err(|no| (None, no))?;
    let under = |rule: &Rule, captures: Captures| {
        let tags = Tags::read(config, rule, request, captures)?;
        let policy = config.policies.layers(rule.policy.as_ref(), route_policy)?.settle();
        let key = keys.key(&Question { config, rule, request, tags: &tags })?;
        Ok(Plan { rule: rule.index, tags, policy, key })
    };
    under(rule, captures).map_err(|no| (Some(rule.index), no))
}

/// Choose the destination and guard it. `forward::edits` takes it from there.
pub fn route<'a>(
    config: &'a Config,
    rule: &Rule,
    tags: &mut Tags,
    allow: &Allow<'a>,
    roll: u32,
) -> Result<Guarded<'a>, Refusal> {
    tags.add_answer(config, rule, allow)?;
    let destination = destination::branch(rule, tags, roll);
    let (target, _) = destination::resolve(&config.outbounds, destination, tags, allow)?;
    guard(&config.targets, config.targets.settle_scheme(target))
}
