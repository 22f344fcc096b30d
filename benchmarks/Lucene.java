// Lucene in its best setting, for engines.py: one segment, no query cache, no counting of matches.
//
//   java Lucene.java index FOLDER    indexes each line of its input as a document
//   java Lucene.java search FOLDER   reads "K COUNT" and so many queries, and answers with an empty
//                                    line; to "hits", it gives the last queries' document numbers

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.lucene.analysis.*;
import org.apache.lucene.analysis.en.EnglishAnalyzer;
import org.apache.lucene.analysis.snowball.SnowballFilter;
import org.apache.lucene.analysis.standard.StandardTokenizer;
import org.apache.lucene.analysis.tokenattributes.TermToBytesRefAttribute;
import org.apache.lucene.document.*;
import org.apache.lucene.index.*;
import org.apache.lucene.search.*;
import org.apache.lucene.store.*;

public class Lucene {
    static final BufferedReader INPUT =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    static final Analyzer ENGLISH = new Analyzer() {
        @Override
        protected TokenStreamComponents createComponents(String field) {
            Tokenizer words = new StandardTokenizer();
            TokenStream kept =
                new StopFilter(new LowerCaseFilter(words), EnglishAnalyzer.ENGLISH_STOP_WORDS_SET);
            return new TokenStreamComponents(words, new SnowballFilter(kept, "English"));
        }
    };

    public static void main(String[] arguments) throws IOException {
        try (Directory folder = new MMapDirectory(Path.of(arguments[1]))) {
            if (arguments[0].equals("index")) index(folder);
            else serve(folder);
        }
    }

    static void index(Directory folder) throws IOException {
        FieldType counted = new FieldType();
        counted.setIndexOptions(IndexOptions.DOCS_AND_FREQS);
        IndexWriterConfig settings = new IndexWriterConfig(ENGLISH)
            .setRAMBufferSizeMB(1024)
            .setMergePolicy(new LogDocMergePolicy());  // It keeps the documents in their order.
        try (IndexWriter writer = new IndexWriter(folder, settings)) {
            for (String text; (text = INPUT.readLine()) != null; ) {
                writer.addDocument(List.of(new Field("text", text, counted)));
            }
            writer.forceMerge(1);
        }
    }

    static void serve(Directory folder) throws IOException {
        IndexSearcher searcher = new IndexSearcher(DirectoryReader.open(folder));
        searcher.setQueryCache(null);
        List<ScoreDoc[]> found = new ArrayList<>();
        for (String line; (line = INPUT.readLine()) != null; ) {
            if (line.equals("hits")) {
                System.out.println(found.stream()
                    .map(hits -> Arrays.stream(hits).map(hit -> hit.doc).toList())
                    .toList());
                continue;
            }
            int[] request = Arrays.stream(line.split(" ")).mapToInt(Integer::parseInt).toArray();
            found.clear();
            for (int query = 0; query < request[1]; query++) {
                found.add(search(searcher, INPUT.readLine(), request[0]));
            }
            System.out.println();
        }
    }

    static ScoreDoc[] search(IndexSearcher searcher, String text, int k) throws IOException {
        BooleanQuery.Builder query = new BooleanQuery.Builder();
        try (TokenStream terms = ENGLISH.tokenStream("text", text)) {
            TermToBytesRefAttribute term = terms.getAttribute(TermToBytesRefAttribute.class);
            terms.reset();
            while (terms.incrementToken()) {
                Query one = new TermQuery(new Term("text", term.getBytesRef()));
                query.add(one, BooleanClause.Occur.SHOULD);
            }
            terms.end();
        }
        return searcher.search(query.build(), new TopScoreDocCollectorManager(k, k)).scoreDocs;
    }
}
