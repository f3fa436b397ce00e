//! What labels mean.

use levee_history::{Label, Options};

use crate::{Files, at, lines};

fn labelled(labels: &str, normal: &[&str]) -> Files {
    let labels: Vec<_> = labels.split(',').collect();
    Files::of(lines("level,Normal/Attack", labels.len(), |row| format!("{},{}", (row as f64).sin(), labels[row])))
        .with(Options { normal_labels: normal.iter().map(|&label| label.into()).collect(), ..Options::default() })
}

/// A letter for each frame.
fn meanings(files: &Files) -> String {
    let letter = |label| match label {
        Label::Normal => 'n',
        Label::Attack => 'A',
        Label::Unknown => '?',
    };
    files.read().1.labels.into_iter().map(letter).collect()
}

#[test]
fn labels_are_read_in_any_usual_spelling() {
    let files = labelled("0.00,Normal,1.00,A ttack,TRUE,-999,", &[]);
    assert_eq!((meanings(&files).as_str(), files.read().0.unknown), ("nnAAA??", 2));
}

#[test]
fn beside_normal_or_zero_other_labels_are_kinds_of_attack_and_are_listed() {
    for (labels, listed) in [("DoS,Normal,MITM,unknown", r#": "DoS", "MITM""#), ("3,0,2,-999", r#": "2", "3""#)] {
        let files = labelled(labels, &[]);
        assert_eq!(meanings(&files), "AnA?");
        let history = files.open().unwrap();
        assert_eq!(history.table().unwrap().labels[2], Label::Attack);
        assert!(history.notes().iter().any(|(_, note)| note.ends_with(listed)), "{:?}", history.notes());
    }
}

#[test]
fn a_tag_or_another_file_can_show_what_is_normal() {
    let cells = ["level,1.5", "label,benign", "level,2.5", "label,Replay"];
    assert_eq!(meanings(&Files::of(lines("time,tag,value", 4, |row| format!("{},{}", at(row / 2), cells[row])))), "nA");
    assert_eq!(
        meanings(&labelled("Normal,Normal", &[]).and("the-day-after.csv", "level,label\n1.5,DoS\n2.5,DoS\n")),
        "nnAA"
    );
}

#[test]
fn labels_that_could_mean_either_are_refused_until_the_normal_ones_are_named() {
    for (labels, normal, meant) in [
        ("1,2,3", &["1"][..], "nAA"),
        ("1,-1,-999", &["1"], "nA?"),
        ("0,1,255", &["0"], "nAA"),
        ("0,0.5,1", &["0", "0.5"], "nnA"),
        ("Idle,DoS,idle", &["Idle"], "nAn"),
        ("no,yes,maybe", &["no"], "nAA"),
        ("Normal,None,DoS", &["None"], "nnA"),
        ("Normal,正常,DoS", &["正常"], "nnA"),
        ("Normal,Nromal,DoS", &["nromal"], "nnA"),
        ("Normal,Normal (night),DoS", &["Normal (night)"], "nnA"),
    ] {
        labelled(labels, &[]).is_refused(&["is not a known label", "--normal-labels"]);
        assert_eq!(meanings(&labelled(labels, normal)), meant, "{labels}");
    }
}

#[test]
fn the_user_can_say_that_one_is_normal_and_zero_an_attack() {
    assert_eq!(meanings(&labelled("1,0,1", &["1"])), "nAn");
}
