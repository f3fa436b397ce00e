//! The forms by which an operator acts.

use levee_protocol::command::login_name;
use maud::{Markup, html};

use crate::store::Alarm;
use crate::web::{MAX_TEXT, Visit};

pub struct Controls<'a> {
    pub visit: &'a Visit,
    pub detector: i64,
    /// Set only on an alarm's page.
    pub alarm: Option<i64>,
}

impl Controls<'_> {
    pub fn acknowledge(&self, alarm: &Alarm) -> Markup {
        let is_new = alarm.acknowledged_by.is_none();
        let title = if is_new { "Acknowledge" } else { "Add a comment" };
        html! {
            form.card method="post" action={ "/alarms/" (alarm.id) "/acknowledge" } aria-label=(title) {
                h3 { (title) }
                @if is_new {
                    p.muted { "Somebody has seen it. The detector goes on as before." }
                    input type="hidden" name="seen" value=(alarm.priority.name());
                }
                label { "Comment" input name="comment" maxlength=(MAX_TEXT) required[!is_new]; }
                (self.name())
                button { (title) }
            }
        }
    }

    pub fn accept(&self, alarm: &Alarm) -> Markup {
        if alarm.is_accepted {
            self.order("unaccept", "Take the acceptance back", "The same will alarm again.", html! {})
        } else {
            self.order("accept", "Accept as normal", "The same will not alarm again. Anything further will.", html! {})
        }
    }

    pub fn shelve(&self, signal: &str) -> Markup {
        let fields = html! { label { "Signal" input name="signal" value=(signal) required; } (length()) };
        self.order("shelve", "Shelve", "Every check that reads the signal is set aside.", fields)
    }

    pub fn unshelve(&self, signal: &str) -> Markup {
        let fields = html! { input type="hidden" name="signal" value=(signal); };
        self.order("unshelve", "Watch again", &format!("{signal} is shelved."), fields)
    }

    pub fn maintenance(&self) -> Markup {
        let fields = html! { label { "Group, or empty for the whole plant" input name="group"; } (length()) };
        self.order("maintenance", "Start maintenance", "Its checks are set aside.", fields)
    }

    /// An empty name is the whole plant.
    pub fn end_maintenance(&self, group: &str) -> Markup {
        let help = format!("{} is in maintenance.", if group.is_empty() { "The whole plant" } else { group });
        let fields = html! { input type="hidden" name="group" value=(group); };
        self.order("end-maintenance", "End maintenance", &help, fields)
    }

    fn order(&self, action: &str, title: &str, help: &str, fields: Markup) -> Markup {
        html! {
            form.card method="post" action={ "/detectors/" (self.detector) "/order" } aria-label=(title) {
                h3 { (title) }
                p.muted { (help) }
                input type="hidden" name="action" value=(action);
                @if let Some(alarm) = self.alarm { input type="hidden" name="alarm" value=(alarm); }
                (fields)
                label { "Reason" input name="comment" maxlength=(MAX_TEXT) required; }
                (self.name())
                button { (title) }
            }
        }
    }

    fn name(&self) -> Markup {
        let name = self.visit.app.live.state().last_operator.clone().or_else(login_name);
        html! { @if self.visit.user.is_none() { label { "Your name" input name="by" value=[name] required; } } }
    }
}

fn length() -> Markup {
    html! { label { "For how long, such as 90m or 2d" input name="length" value="8h" required; } }
}
