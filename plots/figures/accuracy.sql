CREATE VIEW measure AS
SELECT trial, epoch, 100 * accuracy AS training, 100 * validation_accuracy AS validation,
       100 * test_accuracy AS test
FROM lesson;
.read epochs.sql
ALTER TABLE shown RENAME value TO accuracy_percent;
