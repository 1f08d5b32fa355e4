//! The results, as Markdown tables.

#[derive(Default)]
pub struct Report {
    pub goals: Vec<Goal>,
    /// By name.
    tables: Vec<(&'static str, String)>,
}

/// The aim lies beyond what must be reached, which tells whether less or more is better.
pub struct Goal {
    pub work: &'static str,
    pub got: f64,
    pub must: f64,
    pub aim: f64,
    pub decimals: usize,
}

impl Goal {
    fn row(&self) -> [String; 5] {
        let Self { work, got, must, aim, decimals } = *self;
        let reaches = |bar| if aim < must { got <= bar } else { got >= bar };
        let bound = if aim < must { "at most" } else { "at least" };
        let result = match (reaches(must), reaches(aim)) {
            (_, true) => "aim reached",
            (true, _) => "reached",
            _ => "**missed**",
        };
        let [got, must, aim] = [got, must, aim].map(|figure| format!("{figure:.decimals$}"));
        [work.into(), got, format!("{bound} {must}"), aim, result.into()]
    }
}

impl Report {
    /// Prints a table at once, and keeps it.
    pub fn table<const N: usize>(
        &mut self,
        name: &'static str,
        head: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        let mut text = format!("| {} |\n|---|{}\n", head.join(" | "), "--:|".repeat(N - 1));
        text.extend(rows.into_iter().map(|row| format!("| {} |\n", row.join(" | "))));
        println!("\n{text}");
        self.tables.push((name, text));
    }

    pub fn judge(&mut self) {
        let rows: Vec<_> = self.goals.iter().map(Goal::row).collect();
        if !rows.is_empty() {
            self.table("goals", ["Work", "Measured", "Must reach", "Aim", "Result"], rows);
        }
    }
}

/// `196,000`
pub fn thousands(number: f64) -> String {
    match number.round() as u64 {
        small @ ..1000 => small.to_string(),
        large => format!("{},{:03}", thousands((large / 1000) as f64), large % 1000),
    }
}
