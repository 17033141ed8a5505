CREATE VIEW measure AS
SELECT trial, epoch, loss AS training, validation_loss AS validation, test_loss AS test FROM lesson;
.read epochs.sql
ALTER TABLE shown RENAME value TO loss;
