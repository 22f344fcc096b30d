from searchlab.ranking.contract import Explanation as Explanation
