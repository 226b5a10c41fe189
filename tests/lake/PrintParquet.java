import java.io.BufferedWriter;
import java.io.OutputStreamWriter;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.StringJoiner;
import org.apache.parquet.ParquetReadOptions;
import org.apache.parquet.example.data.Group;
import org.apache.parquet.example.data.simple.convert.GroupRecordConverter;
import org.apache.parquet.hadoop.ParquetFileReader;
import org.apache.parquet.io.ColumnIOFactory;
import org.apache.parquet.io.LocalInputFile;
import org.apache.parquet.schema.PrimitiveType;

/** Prints a flat Parquet file's columns, then its rows. A null is \N, and a double is its 64 bits. */
public class PrintParquet {
    public static void main(String[] arguments) throws Exception {
        var options = ParquetReadOptions.builder().usePageChecksumVerification(true).build();
        try (var file = ParquetFileReader.open(new LocalInputFile(Path.of(arguments[0])), options);
                var out = new BufferedWriter(new OutputStreamWriter(System.out, StandardCharsets.UTF_8))) {
            var schema = file.getFileMetaData().getSchema();
            var header = new StringJoiner("\t", "", "\n");
            schema.getFields().forEach(field -> header.add(field.toString()));
            out.write(header.toString());
            var columns = new ColumnIOFactory().getColumnIO(schema);
            for (var pages = file.readNextRowGroup(); pages != null; pages = file.readNextRowGroup()) {
                var rows = columns.getRecordReader(pages, new GroupRecordConverter(schema));
                for (long i = 0; i < pages.getRowCount(); i++) {
                    var row = rows.read();
                    var line = new StringJoiner("\t", "", "\n");
                    for (int column = 0; column < schema.getFieldCount(); column++) {
                        line.add(text(row, column));
                    }
                    out.write(line.toString());
                }
            }
        }
    }

    private static String text(Group row, int column) {
        if (row.getFieldRepetitionCount(column) == 0) {
            return "\\N";
        }
        var type = row.getType().getType(column).asPrimitiveType().getPrimitiveTypeName();
        return type == PrimitiveType.PrimitiveTypeName.DOUBLE
                ? Long.toString(Double.doubleToRawLongBits(row.getDouble(column, 0)))
                : row.getValueToString(column, 0);
    }
}
