use super::*;
use Condition::*;

/// Row `i` has the attributes `i % 2` and `i`, but for the second of row 5, which is null.
fn tagged() -> Index {
    let options = IndexOptions::new().kind(Kind::Flat).attributes(2);
    let index = Index::with_options(&cpu(), DIMENSION, &options).unwrap();
    let attributes: Vec<_> = (0..6).flat_map(|i| [Some(i % 2), (i != 5).then_some(i)]).collect();
    index.add_with_attributes(&line(6), &[0, 1, 2, 3, 4, 5], &attributes).unwrap();
    index
}

#[test]
fn attributes_are_written_changed_and_read() {
    let index = tagged();
    assert_eq!(index.upsert_with_attributes(&line(2), &[0, 9], &[7, 8, i64::MIN, 9]).unwrap(), 1);
    assert_eq!(index.set_attributes(&[1, 77], &[None, Some(3), None, None]).unwrap(), 1);
    assert_eq!(index.set_attribute(&[9, 5], 1, &[None, Some(4)]).unwrap(), 2);
    let expected = [
        Some(vec![Some(7), Some(8)]),
        Some(vec![None, Some(3)]),
        None,
        Some(vec![Some(i64::MIN), None]),
        Some(vec![Some(1), Some(4)]),
    ];
    let copy = index.copy_to(&cpu(), &IndexOptions::new()).unwrap();
    assert_eq!(copy.read_attributes(&[0, 1, 77, 9, 5]).unwrap(), expected);
}

#[test]
fn each_query_has_its_own_predicate() {
    let cases: [(&[Condition], &[i64]); 11] = [
        (&[Equal(0, 1)], &[1, 3, 5]),
        (&[NotEqual(1, 2)], &[0, 1, 3, 4]),
        (&[Less(1, 2)], &[0, 1]),
        (&[LessOrEqual(1, 2)], &[0, 1, 2]),
        (&[Greater(1, 2)], &[3, 4]),
        (&[GreaterOrEqual(1, 2), Equal(0, 0)], &[2, 4]),
        (&[In(1, &[4, 0, 9])], &[0, 4]),
        (&[NotIn(1, &[4, 0])], &[1, 2, 3]),
        (&[IsNull(1)], &[5]),
        (&[IsNotNull(1)], &[0, 1, 2, 3, 4]),
        (&[], &[0, 1, 2, 3, 4, 5]),
    ];
    let predicates = Predicates::per_query(&cpu(), cases.map(|case| case.0)).unwrap();
    let options = SearchOptions::new().predicates(&predicates);
    let hits = tagged().search_with(&[0.0; 11 * DIMENSION], 6, &options).unwrap();
    assert_eq!(hits.iter().map(ids).collect::<Vec<_>>(), cases.map(|case| case.1));

    let odd = Predicates::for_all(&cpu(), &[Equal(0, 1)]).unwrap();
    let mut cursor = tagged().cursor(&line(1), &SearchOptions::new().predicates(&odd)).unwrap();
    drop(odd);
    assert_eq!(ids(&cursor.next_batch(9).unwrap()), [1, 3, 5]);
}

#[test]
fn bad_attributes_and_predicates_are_refused() {
    let index = tagged();
    assert_invalid(index.add_with_attributes(&line(1), &[9], &[1]), "1 attributes for 1 rows of 2");
    assert_invalid(index.set_attribute(&[0], 2, &[1]), "attribute is 2");
    assert_invalid(flat(1).read_attributes(&[0]), "no attributes");
    assert_invalid(Predicates::for_all(&cpu(), &[IsNull(8)]), "attribute 8");
    let two = Predicates::per_query(&cpu(), [[IsNull(0)], [IsNull(1)]]).unwrap();
    assert_invalid(
        index.search_with(&line(3), 1, &SearchOptions::new().predicates(&two)),
        "2 predicates",
    );
}
