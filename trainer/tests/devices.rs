//! Each other device trains the models that the default one does. Each needs its cargo feature.

#![cfg(any(feature = "ndarray", feature = "wgpu"))]

use std::fs;
use std::path::Path;
use std::process::Command;

/// Short runs, since rounding differences grow with every step.
const CONFIGS: [(&str, &str); 5] = [
    ("history.csv", "model = 'autoencoder'\nautoencoder = { epochs = 1, batch = 128 }"),
    ("history.csv", "model = 'autoencoder'\nharden = 'sensitivity'\nautoencoder = { epochs = 1, batch = 128 }"),
    ("attacks.csv", "model = 'mlp'\nclassifier.epochs = 2"),
    ("attacks.csv", "model = 'lstm'\nclassifier.epochs = 2"),
    ("history.csv", "consistency = { depth = 1, drills = 0, steps = 5, screen = false }"),
];

fn levee(folder: &Path, args: &str) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_levee")).current_dir(folder).args(args.split(' ')).output().unwrap();
    assert!(output.status.success(), "levee {args}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn assert_agrees_with_flex(device: &str) {
    let folder = tempfile::tempdir().unwrap();
    levee(folder.path(), "demo --data-only .");
    for (data, config) in CONFIGS {
        fs::write(folder.path().join("config.toml"), config).unwrap();
        let [found, wanted]: [Vec<f32>; 2] = [device, "flex"].map(|device| {
            levee(folder.path(), &format!("train {data} --config config.toml --device {device} -o model.onnx"));
            let scores = levee(folder.path(), "score model.onnx attacks.csv");
            scores.lines().filter_map(|line| line.split(',').nth(1)?.parse().ok()).collect()
        });
        assert!(found.len() == wanted.len() && found.len() > 1_000, "{config}");
        let differs = |(found, wanted): &(&f32, &f32)| (*found - *wanted).abs() > 0.01 * wanted.max(1.0);
        assert_eq!(found.iter().zip(&wanted).find(differs), None, "{config}");
    }
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarray_agrees_with_flex() {
    assert_agrees_with_flex("ndarray");
}

/// It needs a GPU, or Mesa's software Vulkan.
#[cfg(feature = "wgpu")]
#[test]
fn wgpu_agrees_with_flex() {
    assert_agrees_with_flex("wgpu");
}
