//! The paper's Table 3.

use serde::Serialize;

use super::cases::Case;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Published {
    /// Accuracy, precision, recall and F1.
    pub percentages: [f64; 4],
    pub training_seconds: f64,
    pub testing_seconds: f64,
}

/// Of the forest, the dense network and the LSTM, which ran on a GPU.
pub fn table_3(case: Case) -> [Published; 3] {
    let rows: [([u8; 4], u16, u8); 3] = match case {
        Case::Original => [([99, 100, 100, 100], 32, 2), ([98, 99, 99, 99], 1102, 11), ([97, 98, 98, 98], 2710, 8)],
        Case::EvasionGenerated | Case::EvasionCombined => {
            [([61, 61, 61, 61], 32, 2), ([43, 47, 44, 45], 1102, 21), ([57, 57, 57, 57], 2710, 18)]
        }
        Case::Poisoning => [([65, 42, 65, 51], 531, 2), ([65, 42, 65, 51], 1943, 8), ([67, 72, 67, 69], 3496, 15)],
        Case::Learning => [([96, 96, 96, 96], 531, 7), ([80, 85, 81, 83], 1943, 15), ([98, 98, 98, 98], 3496, 22)],
    };
    rows.map(|(percentages, training, testing)| Published {
        percentages: percentages.map(f64::from),
        training_seconds: training.into(),
        testing_seconds: testing.into(),
    })
}
